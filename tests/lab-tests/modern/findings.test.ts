// Faults of workloads and of kube-proxy, and the map's blind spots. First the cluster is busy but healthy;
// then all faults are provoked at once, and all are mended at once.

import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  address,
  type App,
  apply,
  BUSYBOX,
  eventually,
  freePort,
  kubectl,
  labPath,
  on,
  podsReady,
  type Process,
  scratch,
  sh,
  shop,
  start,
  startApp,
  startProbe,
  startProbes,
  stopDaemon,
  tryOn,
} from '../../harness/index.ts';
import { appears, clears, doctor, told, warningsDuring } from '../findings.ts';

const namespace = 'ward';
const SERVE = 'httpd -f -p 8080 -h /www';
const NODE_PORT = 30411;
const NODE_NAME = [{ name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }];

function deployment(name: string, container: object, pod: object = {}) {
  const labels = { app: name };
  const spec = { terminationGracePeriodSeconds: 0, containers: [{ name: 'main', image: BUSYBOX, ...container }], ...pod };
  const template = { metadata: { labels }, spec };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name, namespace },
    spec: { selector: { matchLabels: labels }, strategy: { type: 'Recreate' }, template },
  };
}

function service(name: string, app: string, targetPort = 8080, spec: object = {}) {
  const ports = [{ port: 80, targetPort }];
  return { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace }, spec: { selector: { app }, ports, ...spec } };
}

const script = (text: string) => ({ command: ['sh', '-c', text] });
const TYPO = { clusterIP: '10.79.0.13' };
const WRONG_PORT = { clusterIP: '10.79.0.14' };
const CALL = `while sleep 2; do wget -qO- ${TYPO.clusterIP} & wget -qO- ${WRONG_PORT.clusterIP} & done`;
const greeter = (realm: string) => deployment('greeter', { command: ['httpd', '-f', '-r', realm], env: NODE_NAME });

let app: App;

beforeAll(async () => {
  const config = join(scratch(), 'heddle.toml');
  writeFileSync(config, '[[mute]]\nkind = "service-without-endpoints"\nquery = "ns:ward name:known"\n');
  app = await startApp({ args: ['--config', config] });
  await startProbes(app);
  await apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } });
});

test('a healthy cluster, whose hostnames are not its node names, has no warning', async () => {
  expect(await on('node1', 'hostname')).not.toBe('node1');
  const port = freePort();
  await start('node2', 'socat', `TCP4-LISTEN:${port},bind=127.0.0.1,fork,reuseaddr`, 'SYSTEM:read _; echo HTTP/1.0 200 OK; echo');
  await start('node2', 'sh', '-c', `while sleep 2; do curl -s --resolve 'both:${port}:[::1],127.0.0.1' http://both:${port}/; done`);

  const busy = async () => {
    const readinessProbe = { tcpSocket: { port: 8080 }, periodSeconds: 2 };
    await apply([deployment('slow', { ...script(`sleep 45; ${SERVE}`), readinessProbe }), service('slow', 'slow')]);
    const closeShop = await shop();
    await kubectl('-n', 'shop', 'rollout', 'restart', 'daemonset/api');
    // The failures that must not count do happen.
    await eventually(async () => {
      const refused = (await app.api.view('processes')).edges.filter((edge) => edge.metrics.refused >= 10);
      expect(refused.map((edge) => edge.port)).toEqual(expect.arrayContaining([8080, port]));
    });
    await podsReady(1, '-n', namespace);
    return closeShop;
  };
  const work = busy();
  expect(await warningsDuring(app, 50, work)).toEqual([]);
  expect(await doctor(app)).toMatchObject({ code: 0, stdout: expect.stringContaining('No findings') });
  await (await work)();
});

describe('with many faults', () => {
  let hubProbe: Process, unprobed: App, kubeProxy: (...flags: string[]) => object;
  const throughNodePort = () => tryOn('hub', 'curl', '-fsS', '-m3', `http://${address('node1')}:${NODE_PORT}/`);

  beforeAll(async () => {
    unprobed = await startApp();
    await startProbe('hub', unprobed);
    hubProbe = await startProbe('hub', app, { role: 'node', bare: true, args: ['--ebpf', 'off'] });

    // The lab has no image of kube-proxy, so the pod runs the host's, with the file mounted into that root.
    const folder = join(scratch(), 'config');
    mkdirSync(folder);
    const program = await sh('node1', 'command -v kube-proxy');
    const config = {
      apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
      kind: 'KubeProxyConfiguration',
      hostnameOverride: '$(NODE_NAME)',
      clientConnection: { kubeconfig: labPath('admin.conf') },
      clusterCIDR: '10.78.0.0/16',
      conntrack: { maxPerCore: 0 },
      oomScoreAdj: 0,
    };
    kubeProxy = (...flags) =>
      deployment(
        'kube-proxy',
        {
          command: ['chroot', '/host', program, `--config=${folder}/config.conf`, ...flags],
          env: [...NODE_NAME, { name: 'PATH', value: '/usr/sbin:/usr/bin:/sbin:/bin' }],
          securityContext: { privileged: true },
          volumeMounts: [
            { name: 'host', mountPath: '/host' },
            { name: 'config', mountPath: `/host${folder}` },
          ],
        },
        {
          nodeName: 'node1',
          hostNetwork: true,
          volumes: [
            { name: 'host', hostPath: { path: '/' } },
            { name: 'config', configMap: { name: 'kube-proxy' } },
          ],
        },
      );
    await stopDaemon('node1', 'kube-proxy');
    await apply([
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'kube-proxy', namespace }, data: { 'config.conf': JSON.stringify(config) } },
      kubeProxy(),
      deployment('server', script(SERVE), { nodeName: 'node1' }),
      service('local', 'server', 8080, { type: 'NodePort', externalTrafficPolicy: 'Local', ports: [{ port: 8080, nodePort: NODE_PORT }] }),
      service('typo', 'sever', 8080, TYPO),
      service('known', 'nothing'),
      service('wrong-port', 'server', 8081, WRONG_PORT),
      deployment('client', script(CALL), { nodeName: 'node2' }),
      deployment('crasher', script('exit 3')),
      greeter('${NODE_NAME}'),
      deployment('shell', script('httpd -f -r ${HOSTNAME}; true')),
    ]);

    await eventually(async () => (await app.api.status()).probes.some((probe) => probe.role === 'node' && probe.name === 'hub'));
    hubProbe.signal('SIGSTOP');
    // One try at each of more ports than a probe keeps apart.
    await on('node2', 'bash', '-c', 'for port in {20000..21000}; do : <>/dev/tcp/127.0.0.9/$port; done 2>/dev/null; true');
  });

  test('events-lost follows a scan', async () => {
    expect((await appears(app, 'events-lost')).node_names).toContain('node2');
  });

  test('probe-silent shows a probe that hangs', async () => {
    expect((await appears(app, 'probe-silent', /on hub is silent/)).node_names).toEqual(['hub']);
  });

  test('kube-proxy-node-name reads the config file, and lists the Service that is broken', async () => {
    const finding = await appears(app, 'kube-proxy-node-name', /ward\/local/);
    expect(told(finding)).toMatch(/on node1 takes its node to be \$\(node_name\).*hostnameOverride in its config file/s);
    await podsReady(1, '-n', namespace, '-l', 'app=server');
    expect(finding.severity).toBe('error');
    await eventually(async () => expect((await throughNodePort()).stderr).toContain('timed out'));
  });

  test('unexpanded-variable shows the right form, and spares a shell', async () => {
    const finding = await appears(app, 'unexpanded-variable');
    expect(told(finding)).toMatch(/ward\/greeter-.* literal text \$\{NODE_NAME\}.*Write -r \$\(NODE_NAME\)/s);
  });

  test('service-without-endpoints names the client, and a known one is muted', async () => {
    expect(told(await appears(app, 'service-without-endpoints', /ward\/client-/))).toMatch(/ward\/typo .*app=sever/s);
    const { findings, muted } = await app.api.get<{ findings: { message: string }[]; muted: number }>('/api/v1/findings');
    expect([muted, findings.filter((it) => it.message.includes('ward/known'))]).toEqual([1, []]);
  });

  test('connections-failing names the client and the backend, and ignores the scan', async () => {
    const finding = await appears(app, 'connections-failing', /ward\/wrong-port/);
    expect(told(finding)).toMatch(/ward\/client-.* cannot connect.*:8081: \d+ refused/s);
    expect((await app.api.findings()).filter((it) => told(it).includes('127.0.0.9'))).toEqual([]);
  });

  test('node-without-probe shows where only the API server is heard', async () => {
    expect((await appears(unprobed, 'node-without-probe')).node_names).toEqual(['node1', 'node2']);
    expect([(await doctor(unprobed)).code, (await doctor(unprobed, '--fail-on', 'error')).code]).toEqual([1, 0]);
  });

  test('container-restarting gives the exit code', async () => {
    expect(told(await appears(app, 'container-restarting', /ward\/crasher-.*code 3/s))).toMatch(/exited with code 3.*kubectl logs --previous/s);
  });

  test('each clears after its fix, and the doctor is content', async () => {
    hubProbe.signal('SIGCONT');
    await startProbe('node1', unprobed, { args: ['--ebpf', 'off'] });
    const fixes = [
      kubeProxy('--hostname-override=$(NODE_NAME)'),
      service('typo', 'server', 8080, TYPO),
      service('wrong-port', 'server', 8080, WRONG_PORT),
      deployment('crasher', script(SERVE)),
      greeter('$(NODE_NAME)'),
    ];
    await kubectl('apply', '-f', '-', { input: fixes.map((fix) => JSON.stringify(fix)).join('\n') });

    await clears(unprobed, 'node-without-probe', /node1/);
    await eventually(async () => expect((await throughNodePort()).stdout.trim()).toBe('ok'));
    await eventually(async () => expect(await app.api.findings()).toEqual([]), { timeout: 240_000 });
    expect(await doctor(app)).toMatchObject({ code: 0, stdout: expect.stringContaining('(1 muted)') });
  });
});
