// The kubelet and an old API server as sources.

import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { createServer as createTcpServer } from 'node:net';
import { beforeAll, expect, test } from 'vitest';
import { apply, BUSYBOX, eventually, expose, kubectlGet, labPath, named, on, scratch, sh, stopDaemon } from '../../harness/index.ts';
import { busyPod, expectBusyPodFrom, find, run, sourceBecomes, sources, token } from '../runtimes-support.ts';

const showsAgent = (app) =>
  eventually(async () => {
    expect((await find(app, 'pods', 'node-agent-node1')).node).toMatchObject({ state: 'running', pod: { node: 'node1' } });
  });

/** Only the kubelet's list gives a pod's phase. */
const listsAgent = (app) => eventually(async () => expect((await find(app, 'pods', 'node-agent-node1')).facts).toHaveProperty('Phase'));

const pendingPod = (name, spec) => ({ metadata: { name, namespace: 'made-up', uid: name }, spec: { nodeName: 'node1', ...spec } });

beforeAll(() => apply(busyPod));

test.concurrent('a pod on Docker has its state, parents, command, resources and metrics', () => expectBusyPodFrom('docker'));

test.concurrent("with only a token, the probe finds the kubelet and pins the kubelet's own certificate", async () => {
  const app = await run('node1', ...token('admin'));
  await sourceBecomes(app, 'kubelet', { state: 'ok', detail: /^https:\/\/127.0.0.1:10250\/pods, TLS verified against its pinned/ });
  await listsAgent(app);
  expect((await find(app, 'hosts', 'node1')).facts).toMatchObject({ 'Node name': 'node1', Kubelet: 'v1.20.3' });
  expect(await sources(app)).not.toHaveProperty('cri');
  await app.process.stop();
});

test.concurrent('with no flags at all, pods come from labels and nothing is at fault', async () => {
  const app = await run('node1');
  await sourceBecomes(app, 'kubelet', { state: 'unused', detail: /no token/ });
  await showsAgent(app);
  await app.process.stop();
});

test.concurrent('on 403, pods come from labels and the missing right is named', async () => {
  const app = await run('node1', ...token('nobody'));
  await sourceBecomes(app, 'kubelet', { state: 'degraded', cause: /403.*nodes\/pods/, remedy: /nodes\/proxy.*--no-kubelet/ });
  await showsAgent(app);
  expect((await find(app, 'pods', 'node-agent-node1')).facts['Manifest folder']).toBe('/etc/kubernetes/manifests');
  await app.process.stop();
});

test.concurrent('a token is read again as it rotates, and a 401 loses no pod', async () => {
  const file = `${scratch()}/token`;
  const app = await run('node1', '--kubelet-token-file', file);
  await sourceBecomes(app, 'kubelet', { state: 'degraded', cause: /token.*No such file/ });
  copyFileSync(labPath('admin.token'), file);
  await listsAgent(app);
  writeFileSync(file, 'expired-token\n');
  await sourceBecomes(app, 'kubelet', { state: 'degraded', cause: /401/, remedy: /--kubelet-token-file/ });
  expect((await find(app, 'pods', 'node-agent-node1')).facts).toHaveProperty('Phase');
  copyFileSync(labPath('admin.token'), file);
  await sourceBecomes(app, 'kubelet', { state: 'ok' });
  expect(app.process.log()).not.toContain('expired-token');
  await app.process.stop();
});

test.concurrent('a kubelet that never answers is named, and the rest is drawn', async () => {
  const mute = await expose('node1', createTcpServer((socket) => socket.on('error', () => {})));
  const app = await run('node1', '--kubelet-url', `https://${mute.address}`);
  await showsAgent(app);
  await sourceBecomes(app, 'kubelet', { state: 'degraded', cause: /no answer within/, remedy: /--kubelet-url/ });
  await app.process.stop();
});

test.concurrent('a malformed pod is named and skipped, and a malformed reply loses nothing', async () => {
  let reply = JSON.stringify({ items: [pendingPod('bad', { containers: 'oops' }), null, pendingPod('good')] });
  const kubelet = await expose('node1', createServer((_, response) => response.end(reply)));
  const app = await run('node1', '--kubelet-url', `http://${kubelet.address}`);
  const listed = async () => named(await app.api.view('pods'), /^(good|bad)$/).map((node) => node.name).sort();
  await sourceBecomes(app, 'kubelet', { state: 'degraded', cause: /skipped 2 .*made-up\/bad .*containers/ });
  await eventually(async () => expect(await listed()).toEqual(['good']));
  reply = '{"items": [{"meta';
  await sourceBecomes(app, 'kubelet', { state: 'degraded', cause: /not a list of pods/ });
  expect(await listed()).toEqual(['good']);
  reply = JSON.stringify({ items: [pendingPod('bad'), pendingPod('good')] });
  await sourceBecomes(app, 'kubelet', { state: 'ok' });
  await eventually(async () => expect(await listed()).toEqual(['bad', 'good']));
  await app.process.stop();
});

test.concurrent("another node's certificate is refused, unless the check is skipped", async () => {
  const wrong = await run('node1', ...token('admin'), '--kubelet-ca', labPath('node2/var/lib/kubelet/pki/kubelet.crt'));
  await sourceBecomes(wrong, 'kubelet', { state: 'degraded', cause: /cannot verify/, remedy: /--kubelet-ca/ });
  await wrong.process.stop();
  const skipped = await run('node1', ...token('admin'), '--kubelet-insecure-tls');
  await sourceBecomes(skipped, 'kubelet', { state: 'ok', detail: /unverified/ });
  await skipped.process.stop();
});

test.concurrent.for([
  ['node1', { state: 'ok', detail: /verified against the CA/ }, true],
  ['node2', { state: 'degraded', cause: /cannot verify/ }, false],
])("node1's probe judges a certificate that the cluster's CA issued to %s by its name", async ([name, wanted, getsToken]) => {
  const cwd = scratch();
  const issue = `openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=${name} -CA ${labPath('ca.crt')} -CAkey ${labPath('ca.key')}`;
  await sh('hub', `${issue} -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:${name} -keyout ${cwd}/key -out ${cwd}/cert`);
  let gotToken = false;
  const server = createTlsServer({ key: readFileSync(`${cwd}/key`), cert: readFileSync(`${cwd}/cert`) }, (request, response) => {
    gotToken ||= 'authorization' in request.headers;
    response.end('{"kind": "PodList", "items": null}');
  });
  const { port } = await expose('node1', server);
  const app = await run('node1', ...token('admin'), '--kubelet-url', `https://127.0.0.1:${port}`, '--kubelet-ca', labPath('ca.crt'));
  await sourceBecomes(app, 'kubelet', wanted);
  expect(gotToken).toBe(getsToken);
  await eventually(async () => expect((await find(app, 'hosts', 'node1')).facts['Node name']).toBe('node1'));
  await app.process.stop();
});

test.concurrent('on Kubernetes 1.20 every kind is watched, the young ones in beta', async () => {
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: BUSYBOX }] } };
  const spec = { schedule: '0 0 1 1 *', jobTemplate: { spec: { template } } };
  await apply({ apiVersion: 'batch/v1beta1', kind: 'CronJob', metadata: { name: 'yearly' }, spec });
  const app = await run('hub', '--role', 'all', '--kubeconfig', labPath('admin.conf'));
  await sourceBecomes(app, 'kubernetes/endpointslices', { state: 'ok', detail: /discovery.k8s.io\/v1beta1/ });
  await eventually(async () => {
    const kinds = Object.values(await sources(app)).filter(({ name }) => name.startsWith('kubernetes/'));
    expect(kinds.map(({ state }) => state)).toEqual(Array(16).fill('ok'));
    expect((await find(app, 'workloads', 'yearly')).facts.Schedule).toBe('0 0 1 1 *');
  });
  expect((await app.api.status()).probes.map(({ role }) => role).sort()).toEqual(['cluster', 'node']);
  await app.process.stop();
});

test('a probe started while the kubelet is stopped knows its node from the certificates, and finds it when it returns', async () => {
  const { status } = await kubectlGet('node', 'node1');
  const restart = await stopDaemon('node1', 'kubelet');
  const app = await run('node1', ...token('admin'));
  await sourceBecomes(app, 'kubelet', { state: 'degraded', cause: /cannot reach.*refused/ });
  await showsAgent(app);
  expect(await on('node1', 'hostname')).not.toBe('node1');
  await restart();
  await sourceBecomes(app, 'kubelet', { state: 'ok' });
  await eventually(async () => expect((await find(app, 'hosts', 'node1')).facts.Kubelet).toBe(status.nodeInfo.kubeletVersion));
});
