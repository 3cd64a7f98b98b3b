// What the probe reads from a healthy Docker.

import { beforeAll, expect, test } from 'vitest';
import {
  BUSYBOX, docker, eventually, heddle, named, on, onCleanup, runContainer, sh, start, startApp, theNode, tryOn,
} from '../../harness/index.ts';
import { BUSY, details, expectBusy, find, GREEDY, MIB, run, sourceBecomes, sources } from '../runtimes-support.ts';

let app;
const container = (name) => find(app, 'containers', name);
const becomes = (name, wanted) => eventually(async () => expect(await container(name)).toMatchObject(wanted));
const check = (command) => ['--health-cmd', command, '--health-interval', '1s', '--health-retries', '1'];

beforeAll(async () => {
  app = await run('node1');
});

test.concurrent('a container is followed through its states', async () => {
  onCleanup(() => tryOn('node1', 'docker', 'rm', '--force', 'states'));
  await docker('node1', 'create', '--name', 'states', BUSYBOX);
  await becomes('states', { node: { state: 'created', image: BUSYBOX } });
  const { id } = (await container('states')).node;
  for (const [command, state] of [['start', 'running'], ['pause', 'paused'], ['unpause', 'running'], ['kill', 'exited']]) {
    await docker('node1', command, 'states');
    await becomes('states', { node: { id, state } });
  }
  expect((await container('states')).facts['Exit code']).toBe('137');
  await docker('node1', 'rename', 'states', 'renamed');
  await becomes('renamed', { node: { id } });
  await docker('node1', 'rm', 'renamed');
  await eventually(async () => (await app.api.request(`/api/v1/nodes/${id}`)).status === 404);
});

test.concurrent('a container that keeps failing is restarting, with its count and exit code', async () => {
  await runContainer('node1', 'failing', '--restart', 'always', BUSYBOX, 'sh', '-c', 'exit 3');
  await eventually(async () => {
    const { node, facts } = await container('failing');
    expect([node.state, facts['Exit code']]).toEqual(['restarting', '3']);
    expect(node.restarts).toBeGreaterThan(1);
  });
});

test.concurrent('an OOM kill is told from another kill', async () => {
  await runContainer('node1', 'greedy', '--memory', '16m', '--memory-swap', '16m', BUSYBOX, 'sh', '-c', GREEDY);
  await becomes('greedy', { node: { state: 'exited', reason: 'OOMKilled' } });
});

test.concurrent('health follows the check', async () => {
  await runContainer('node1', 'waking', ...check('false'), '--health-interval', '1h', BUSYBOX);
  await runContainer('node1', 'checked', ...check('test -e /tmp/well'), BUSYBOX);
  await becomes('waking', { facts: { Health: 'starting' } });
  await becomes('checked', { node: { state: 'running', reason: 'unhealthy' } });
  await docker('node1', 'exec', 'checked', 'touch', '/tmp/well');
  await becomes('checked', { node: { condition: 'ok' }, facts: { Health: 'healthy' } });
  await docker('node1', 'rm', '--force', 'checked');
});

test.concurrent('ports and addresses are read, and follow a network that is joined later', async () => {
  onCleanup(() => tryOn('node1', 'docker', 'network', 'rm', 'later'));
  await runContainer('node1', 'ported', '-p', '18080:80', '-p', '127.0.0.1:15353:53/udp', '--expose', '9000', BUSYBOX);
  const ip = await docker('node1', 'inspect', '-f', '{{.NetworkSettings.IPAddress}}', 'ported');
  const Ports = '18080 -> 80/tcp, 9000/tcp, 127.0.0.1:15353 -> 53/udp';
  await becomes('ported', { facts: { Ports, 'Network bridge': expect.stringMatching(`^${ip}, fd78:1:`) } });
  await docker('node1', 'network', 'create', '--subnet', '172.30.9.0/24', 'later');
  await docker('node1', 'network', 'connect', '--ip', '172.30.9.9', 'later', 'ported');
  await becomes('ported', { facts: { 'Network later': '172.30.9.9' } });
});

const compose = { 'com.docker.compose.project': 'blog', 'com.docker.compose.service': 'web' };
const swarm = { 'com.docker.stack.namespace': 'wiki', 'com.docker.swarm.service.id': 'x1', 'com.docker.swarm.service.name': 'wiki_db' };
test.concurrent.for([
  ['ComposeService', compose, 'blog', 'web'],
  ['SwarmService', swarm, 'wiki', 'wiki_db'],
])('labels make a container part of a %s', async ([subkind, labels, namespace, name]) => {
  await runContainer('node1', subkind, ...Object.entries(labels).map((pair) => `--label=${pair.join('=')}`), BUSYBOX);
  await becomes(subkind, { labels, parents: expect.arrayContaining([expect.objectContaining({ kind: 'workload', subkind, namespace, name })]) });
});

test.concurrent('usage is read, also by a probe that has only the PID namespace in common with its host', async () => {
  await runContainer('node1', 'busy', '--cpus', '0.05', '--memory', '64m', BUSYBOX, 'sh', '-c', BUSY);
  const other = await startApp();
  const hide = 'mount -t tmpfs none /run; mount -t tmpfs none /sys/fs/cgroup; exec "$@"';
  const probe = [heddle(), 'probe', '--ebpf', 'off', '--app', other.url, '--probe-token', other.probeToken];
  await start('node1', 'unshare', '--mount', '--cgroup', 'sh', '-ec', hide, 'sh', ...probe);
  for (const each of [app, other]) {
    await eventually(async () => {
      const { metrics } = theNode(await each.api.view('containers'), 'busy');
      expect(metrics).toMatchObject({ cpu_limit: 5, memory_limit: 64 * MIB });
      expectBusy(metrics);
    });
  }
  await sourceBecomes(other, 'docker', { state: 'ok', detail: /\/proc\/1\/root\/run\/docker.sock/ });
});

test.concurrent('a process in an unfamiliar cgroup is kept, on its host, with no complaint', async () => {
  const { pid } = await start('node1', 'sleep', '1000');
  const hierarchies = 'for top in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/memory /sys/fs/cgroup/systemd';
  await sh('node1', `${hierarchies}; do [ -e $top/cgroup.procs ] || continue; mkdir -p $top/lxc.payload.web; echo ${pid} >$top/lxc.payload.web/cgroup.procs; done`);
  expect(await on('node1', 'cat', `/proc/${pid}/cgroup`)).toContain(':/lxc.payload.web');
  const fresh = await run('node1');
  await eventually(async () => {
    const { id, host } = named(await fresh.api.view('processes'), 'sleep').find((node) => node.pid === pid);
    expect((await details(fresh, id)).node.parents).toEqual([host]);
  });
  expect(fresh.process.log()).not.toContain('lxc');
  await fresh.process.stop();
});

test("a host without Kubernetes has no such sources, though Docker's containerd is in the usual place", async () => {
  const link = '/run/containerd/containerd.sock';
  onCleanup(() => on('node1', 'rm', '-f', link));
  await sh('node1', `mkdir -p /run/containerd; ln -s /run/docker/containerd/containerd.sock ${link}`);
  const [unasked, asked] = await Promise.all([run('node1'), run('node1', '--cri-socket', link)]);
  await sourceBecomes(asked, 'cri', { state: 'degraded', cause: /containerd.sock/, remedy: /CRI v1/ });
  await sourceBecomes(unasked, 'docker', { state: 'ok' });
  expect(Object.keys(await sources(unasked)).filter((name) => /cri|kube|cgroups/.test(name))).toEqual([]);
});
