import { beforeAll, expect, test } from 'vitest';
import { docker, eventually, kubectlGet, nodes, startApp, startProbes } from '../../harness/index.ts';
import { act, ALLOW_ALL, cli, offering, readLog } from '../controls-support.ts';

let app;

beforeAll(async () => {
  app = await startApp();
  await startProbes(app, { args: ALLOW_ALL });
});

test.concurrent("with static pods of one UID, logs and a terminal reach the chosen node's copy", async () => {
  const run = Date.now();
  const reach = async (node) => {
    const id = await offering(app.api, 'pods', `node-agent-${node}`, 'terminal');
    const copy = await docker(node, 'ps', '-q', '--filter', 'label=io.kubernetes.container.name=node-agent');
    await docker(node, 'exec', copy, 'sh', '-c', `echo ${run} on ${node} | tee /which >/proc/1/fd/1`);
    await eventually(async () => expect(await readLog(app.api, id, { search: run })).toEqual([`${run} on ${node}`]));
    expect((await cli(app, 'exec', id, '--', 'cat', '/which')).stdout).toContain(`${run} on ${node}`);
    return (await app.api.node(id)).node.pod.uid;
  };
  const uids = await Promise.all(nodes().map(reach));
  expect(uids.length).toBeGreaterThan(1);
  expect(new Set(uids).size).toBe(1);
});

test.concurrent('a static pod cannot be deleted, and the refusal says where its manifest is', async () => {
  // Until the node's own probe reports, the pod is known from the API server alone, under another ID.
  await offering(app.api, 'pods', 'node-agent-node2', 'terminal');
  const id = await offering(app.api, 'pods', 'node-agent-node2', 'yaml');
  const mirror = async () => (await kubectlGet('pod', '-n', 'kube-system', 'node-agent-node2')).metadata.uid;
  const before = await mirror();
  const reason = expect.stringContaining('/etc/kubernetes/manifests on node2');
  await eventually(async () => {
    expect((await app.api.node(id)).controls.withheld).toEqual([{ control: 'delete', reason }]);
  });
  expect(await act(app.api, id, { control: 'delete' })).toMatchObject({ status: 409, text: reason });
  expect(await mirror()).toBe(before);
  expect((await cli(app, 'yaml', 'pod/node-agent-node2')).stdout).toContain(`uid: ${before}`);
});
