// Without eBPF, conntrack's events have neither a time nor an outcome. A paused probe reads them as late as can be.

import { beforeAll, expect, test } from 'vitest';
import { server } from '../../../bench/accuracy/docker.ts';
import { installTraffic, TRAFFIC } from '../../../bench/accuracy/traffic.ts';
import { docker, eventually, runContainer, startApp, startProbe, theNode } from '../../harness/index.ts';

let app, probe;

const status = async () => (await app.api.status()).probes[0];
const call = (to, count) => docker('node1', 'exec', 'caller', 'traffic', 'call', '1', `${count}`, '200', 'tcp', to);

const serve = async (name, port) => `${(await server('node1', name)).ipv4}:${port}`;

/** For each server on the port, the connections that opened and those refused. */
async function outcomes(port) {
  const { nodes, edges } = await app.api.view('containers');
  const nameOf = (id) => nodes.find((node) => node.id === id).name;
  const own = edges.filter((edge) => edge.port === port);
  return Object.fromEntries(own.map(({ target, metrics }) => [nameOf(target), [metrics.opened, metrics.refused]]));
}

/** Gives the number of connections made, since a slow one is made again. */
async function callAndWait(to, name, port) {
  const { connections } = JSON.parse(await call(to, 1));
  await eventually(async () => expect((await outcomes(port))[name]).toEqual([connections, 0]));
  return connections;
}

beforeAll(async () => {
  await installTraffic();
  await runContainer('node1', 'caller', TRAFFIC);
  app = await startApp();
  probe = await startProbe('node1', app, { args: ['--ebpf', 'off'] });
  await eventually(async () => theNode(await app.api.view('containers'), 'caller') && (await status()).capture !== undefined);
});

test('calls to a container that then stops count as opened, though Docker deletes their entries', async () => {
  const to = await serve('stopping', 7000);
  const first = await callAndWait(to, 'stopping', 7000);
  probe.signal('SIGSTOP');
  const { connections } = JSON.parse(await call(to, 20));
  await docker('node1', 'stop', 'stopping');
  probe.signal('SIGCONT');
  await eventually(async () => expect(await outcomes(7000)).toEqual({ stopping: [first + connections, 0] }));
});

test('calls to an address that changed hands unseen never go to its new holder, and none is lost in silence', async () => {
  const to = await serve('earlier', 7001);
  const first = await callAndWait(to, 'earlier', 7001);
  const before = (await status()).lost_events;
  probe.signal('SIGSTOP');
  const { connections } = JSON.parse(await call(to, 20));
  await docker('node1', 'stop', 'earlier');
  expect(await serve('later', 7001)).toBe(to);
  probe.signal('SIGCONT');
  // They count as lost, unless the pause fell inside a step, which had read its clock by then.
  await eventually(async () => {
    const [{ earlier }, lost] = [await outcomes(7001), (await status()).lost_events - before];
    expect(earlier).toEqual([first + connections - lost, 0]);
  });
  await callAndWait(to, 'later', 7001);
});
