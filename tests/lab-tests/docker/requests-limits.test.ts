// Traffic that would cost a probe without limits all its time or memory, each time beside a quiet flow.

import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { casesOf, DISTINCT, MARKER } from '../../../bench/accuracy/requests/cases.ts';
import { containerPath, runServers } from '../../../bench/accuracy/requests/docker.ts';
import { probesReady } from '../../../bench/accuracy/requests/probes.ts';
import { copyPrograms, startClients } from '../../../bench/accuracy/requests/programs.ts';
import { compare, WHOLE_RUN } from '../../../bench/accuracy/requests/score.ts';
import { mebibytes } from '../../../bench/accuracy/traffic.ts';
import { address, type App, eventually, on, type Process, REPO, start, startApp, startProbe, theNode } from '../../harness/index.ts';
import { expectCounts } from '../requests-support.ts';

const QUIET = casesOf('http1.keep_alive', 'http1.one_each');
const [REDIS] = casesOf('redis.commands');
const LARGE = casesOf('http1.large', 'http1.sendfile');
const ROUNDS = 300;
const FLOOD = 3_000_000;
const MAX_GROWTH_MIB = 32;
let app: App, probe: Process, folder: string, servers: string;

beforeAll(async () => {
  folder = await copyPrograms();
  servers = (await runServers(folder, [...QUIET, ...LARGE, REDIS, DISTINCT])).ipv4;
  app = await startApp();
  probe = await startProbe('node1', app);
  await probesReady(app, { paths: [] }, 1);
});

/** Whatever happens meanwhile, the quiet clients' requests and connections are counted exactly, and memory is bounded. */
async function besideQuietFlows<T>(source: string, meanwhile: () => Promise<T>): Promise<T> {
  const before = [probe, app.process].map((process) => ({ process, peak: mebibytes(process, 'VmHWM') }));
  const path = await containerPath(folder, 'node1', servers, { name: source, cases: QUIET, source, isOlder: true });
  const finish = await startClients(folder, path, { rounds: ROUNDS, atOnce: QUIET.length });
  const [tallies, outcome] = await Promise.all([finish(), meanwhile()]);
  // The clients leave the round with which they connected out of their counts, but this probe saw it.
  const edges = await expectCounts(app, { ...path, isOlder: false }, tallies.map((it) => ({ ...it, count: it.count + 1 })));
  expect(edges['http1.one_each'].edge.connections).toBe(ROUNDS + 1);
  expect((await app.api.status()).probes).toMatchObject([{ lost_events: 0 }]);
  for (const { process, peak } of before) expect(mebibytes(process, 'VmHWM') - peak).toBeLessThan(MAX_GROWTH_MIB);
  return outcome;
}

const flood = () =>
  on('node1', 'redis-benchmark', '-h', servers, '-p', `${REDIS.port}`, '-a', MARKER, '-t', 'get', '-n', `${FLOOD}`, '-c', '16', '-P', '32', '-q');

const edgesTo = async (isWanted: (port: number) => boolean, view: 'containers' | 'hosts' = 'containers') =>
  (await app.api.view(view, WHOLE_RUN)).edges.filter(({ port = 0 }) => isWanted(port));

test('a flow at the highest rate says that it is sampled, and its count is a fair estimate', async () => {
  await besideQuietFlows('beside-flood', flood);
  await eventually(async () => {
    const [edge] = await edgesTo((port) => port === REDIS.port);
    expect(edge).toMatchObject({ application: 'redis', requests: { sampled: true, errors: 0, unanswered: 0 } });
    expect(Math.abs(edge.requests!.count / FLOOD - 1), `${edge.requests!.count} requests`).toBeLessThan(0.3);
  });
});

test('malformed and endless input arrives unchanged, and its connections are still counted', async () => {
  const [script, FIRST_PORT] = [join(REPO, 'tests/lab/malformed.py'), 7400];
  const server = await start('hub', 'python3', script, 'serve', `${FIRST_PORT}`);
  await server.waitForLog(/ready/);
  const said = await besideQuietFlows('beside-malformed', () => on('node1', 'python3', script, 'call', address('hub'), `${FIRST_PORT}`));
  expect([await server.exited, server.log()]).toEqual([0, `ready\n${said}\n`]);
  await eventually(async () => {
    const edges = await edgesTo((port) => port >= FIRST_PORT && port < FIRST_PORT + 100, 'hosts');
    expect(edges.map(({ connections }) => connections)).toEqual(Array(parseInt(said)).fill(1));
  });
});

test('distinct paths past the cap share one row, and the rows still add up', async () => {
  const path = await containerPath(folder, 'node1', servers, { name: 'Crawler', cases: [DISTINCT], source: 'crawler' });
  const tallies = await besideQuietFlows('beside-crawler', async () => (await startClients(folder, path, { rounds: 300, atOnce: 1 }))());
  await eventually(async () => {
    const [{ edge, operations = [] }] = (await compare(app.api, path, tallies, WHOLE_RUN))[0].edges;
    const { count, sampled } = edge.requests!;
    expect(Math.abs(count / tallies[0].count - 1)).toBeLessThanOrEqual(sampled ? 0.3 : 0);
    expect(operations.length).toBeLessThanOrEqual(51);
    expect(operations.at(-1)!.name).toBe('');
    expect(operations.reduce((sum, row) => sum + row.count, 0)).toBe(count);
  });
});

test('a flood while the probe is stopped leaves room in its ring for the quiet flows', async () => {
  const path = await containerPath(folder, 'node1', servers, { name: 'Quiet', cases: QUIET, source: 'after-flood' });
  await eventually(async () => theNode(await app.api.view('containers'), 'after-flood'));
  probe.signal('SIGSTOP');
  const afterFlood = async () => {
    await flood();
    return (await startClients(folder, path, { rounds: 20, atOnce: 2 }))();
  };
  await expectCounts(app, path, await afterFlood().finally(() => probe.signal('SIGCONT')));
  expect((await edgesTo((port) => port === REDIS.port))[0].requests).toMatchObject({ incomplete: true });
});

test('large bodies that fill half the ring of a probe that has fallen behind cost no request', async () => {
  const path = await containerPath(folder, 'node1', servers, { name: 'Downloads', cases: LARGE, source: 'downloader' });
  await eventually(async () => theNode(await app.api.view('containers'), 'downloader'));
  probe.signal('SIGSTOP');
  const tallies = await (await startClients(folder, path, { rounds: 20, atOnce: 2 }))().finally(() => probe.signal('SIGCONT'));
  await expectCounts(app, path, tallies);
});

test('a request whose reply finds the ring full is not taken for unanswered', async () => {
  const [script, FIRST_PORT] = [join(REPO, 'tests/lab/late_reply.py'), 7600];
  const server = await start('hub', 'python3', script, 'serve', `${FIRST_PORT}`);
  await server.waitForLog(/ready/);
  probe.signal('SIGSTOP');
  await on('node1', 'python3', script, 'call', address('hub'), `${FIRST_PORT}`).finally(() => probe.signal('SIGCONT'));
  await eventually(async () => {
    const [edge] = await edgesTo((port) => port === FIRST_PORT, 'hosts');
    expect(edge.requests).toMatchObject({ count: 2, unanswered: 0, unknown_status: 1, incomplete: true });
  });
});
