// The chart's values for replicas, as far as they can be checked without a cluster.

import { expect, test } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { heddle, tryOn } from '../harness/index.ts';

const template = (values) =>
  tryOn('hub', 'helm', 'template', 'heddle', 'deploy/helm/heddle', '--kube-version', '1.33.0', '--set', values);

test('each shard is a Deployment behind the one Service, with flags that the app knows and the files that they name', async () => {
  const { stdout, stderr } = await template(
    'cluster=b,app.replicas=2,app.nats.urls={nats://n1:4222,nats://n2:4222},app.shards.east={a,b},app.shards.west={c},' +
      'app.nats.credentialsSecret=user,app.nats.caSecret=ca,app.nats.certificateSecret=own,app.historyUrl=s3://b/p,' +
      'app.oidc.issuer=https://sso.test,app.publicUrl=https://map.test,app.accessSecret=access',
  );
  expect(stderr).toBe('');
  const objects = parseAllDocuments(stdout).map((part) => part.toJS());
  const all = (kind) => objects.filter((it) => it?.kind === kind && it.metadata.labels['app.kubernetes.io/component'] === 'app');
  const help = (await tryOn('hub', heddle(), 'app', '--help')).stdout;
  expect([all('PersistentVolumeClaim').length, all('PodDisruptionBudget').length]).toEqual([0, 2]);

  const shards = all('Deployment').map(({ spec: { replicas, selector, template } }) => {
    const [{ args }] = template.spec.containers;
    const items = template.spec.volumes[0].projected.sources.flatMap(({ secret }) => secret.items ?? []);
    const files = [...Object.keys(all('Secret')[0].data), ...items.map(({ path }) => path)];
    for (const [flag, value] of args.map((arg) => arg.split('='))) {
      expect(help).toContain(`${flag} `);
      if (value.startsWith('/etc/heddle/')) expect(files).toContain(value.slice('/etc/heddle/'.length));
    }
    expect(args).toEqual(expect.arrayContaining(['--nats=nats://n1:4222,nats://n2:4222', '--history-url=s3://b/p']));
    expect(template.metadata.labels).toMatchObject({ ...selector.matchLabels, ...all('Service')[0].spec.selector });
    return [replicas, selector.matchLabels['heddle/shard'], args.find((arg) => arg.startsWith('--shard'))];
  });
  expect(shards).toEqual([
    [2, 'east', '--shard=east=a,b'],
    [2, 'west', '--shard=west=c'],
  ]);
});

test('several apps without NATS are refused', async () => {
  expect(await template('app.replicas=2')).toMatchObject({ code: 1, stderr: expect.stringContaining('need app.nats.urls') });
});

test("shards that leave out the chart's own cluster are refused", async () => {
  const outcome = await template('app.nats.urls={nats://n1:4222},app.shards.east={a}');
  expect(outcome).toMatchObject({ code: 1, stderr: expect.stringContaining('holds this cluster, default') });
});
