// Every limit is passed at once, on one app whose memory and processor time are capped.

import { execFileSync } from 'node:child_process';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { type App, connect, eventually, named, on, onCleanup, startApp, startSimulator } from '../../harness/index.ts';
import { accessFile, grant, tokenOf } from '../access-support.ts';
import { dial, frame, heading, message, zeros } from './api-frames.ts';

const MIB = 1 << 20;
let app: App;

beforeAll(async () => {
  const args = ['--access-file', accessFile(grant('greedy', 'viewer'), grant('slow', 'viewer'))];
  // The cap is on address space, of which the allocator would otherwise reserve all at the start.
  app = await startApp({ args, env: { MIMALLOC_ARENA_RESERVE: '32MiB' } });
  await on('hub', 'prlimit', '--pid', `${app.process.pid}`, `--data=${1024 * MIB}`, '--cpu=120');
  await startSimulator(app, { hosts: 1 });
});

afterAll(() => expect(app.process.log()).not.toMatch(/panicked|allocation/));

const compressed = (...parts: Buffer[]) => execFileSync('zstd', ['-1', '-c'], { input: Buffer.concat(parts), maxBuffer: 8 * MIB });
const repeated = (unit: Buffer, count: number) => Buffer.alloc(unit.length * count, unit);
const entry = (slot: number, fields: object) => message({ 8: message({ 1: slot, ...fields }) });
const entries = (first: number, count: number, fields: object) =>
  Buffer.concat(Array.from({ length: count }, (_, n) => entry(first + n, fields)));
const hostCount = async (name: string) => named(await app.api.view('hosts'), name).length;

/** Another probe's report reaches another viewer. */
async function expectOthersServed() {
  const name = `bystander-${Math.random()}`;
  (await dial(app)).send(frame(name, 1, 0, name));
  await eventually(async () => (await hostCount(name)) === 1);
}

async function expectRefused(frames: Buffer[], cause: RegExp) {
  const probe = await dial(app);
  frames.forEach((data) => probe.send(data));
  await expectOthersServed();
  await eventually(() => expect(probe.replies[0]?.error).toMatch(cause), { timeout: 240_000 });
  expect((await app.api.status()).refusals).toContainEqual(expect.objectContaining({ cause: expect.stringMatching(cause) }));
}

describe.concurrent('limits', () => {
  test('frame size', () => expectRefused([Buffer.alloc(8 * MIB + 1)], /larger than the limit of 8388608 bytes/));

  test('decompressed size', () => expectRefused([zeros(4096)], /decompresses to more than the limit of 16777216 bytes/));

  test('the memory that a frame unfolds into', () =>
    expectRefused([compressed(heading('unfolding', 1, 0), repeated(message({ 8: '' }), 8_000_000))], /takes more than the limit of 33554432/));

  test('records of a probe, across deltas', () => {
    // Of a kind that is newer than the app, which spares the engine's time.
    const deltas = [0, 1, 2].map((n) => compressed(heading('many', 1, n), entries(n * 90_000, 90_000, { 99: '' })));
    return expectRefused(deltas, /more than the limit of 250000 records/);
  });

  test('bytes of a probe, across deltas', () => {
    const lookup = { 14: message({ 2: 'x'.repeat(60_000) }) };
    const deltas = Array.from({ length: 18 }, (_, n) => compressed(heading('heavy', 1, n), entries(n * 260, 260, lookup)));
    return expectRefused(deltas, /takes more than the limit of 256 MiB/);
  });

  test.for([
    { name: 'label', oversized: { 2: message({ 1: 'x'.repeat(64 * 1024 + 1) }) } },
    { name: 'record', oversized: { 2: repeated(message({ 1: 'x' }), MIB) } },
  ])('size of a $name, which costs the report that record alone', async ({ name, oversized }) => {
    const report = compressed(heading(name, 1, 0), entry(1, oversized), entry(2, { 2: message({ 1: `big-${name}` }) }));
    await expectRefused([report], /1 MiB for a record, and 64 KiB for a label/);
    await eventually(async () => (await hostCount(`big-${name}`)) === 1);
  });

  test.for([
    { name: 'length', q: 'x'.repeat(4097), cause: /4,?096/ },
    { name: 'depth', q: `${'('.repeat(2000)}x${')'.repeat(2000)}`, cause: /16/ },
    { name: 'terms', q: 'x '.repeat(65), cause: /64/ },
  ])('query $name', async ({ q, cause }) => {
    const reply = await app.api.request(`/api/v1/views/pods?q=${encodeURIComponent(q)}`);
    expect([reply.status, JSON.parse(reply.text).detail]).toEqual([400, expect.stringMatching(cause)]);
    await expectOthersServed();
  });

  test('streams of a user', async () => {
    const greedy = await connect('hub', app.url, tokenOf('greedy'));
    const watches = [];
    while (watches.length < 100) watches.push(...(await Promise.all(Array.from({ length: 10 }, () => greedy.watch('namespaces')))));
    await expect(greedy.watch('namespaces')).rejects.toThrow(/429.*100 streams open/);
    await (await app.api.watch('namespaces')).close();
    await Promise.all(watches.map((watch) => watch.close()));
    await (await eventually(() => greedy.watch('namespaces'))).close();
  });

  test('login attempts of an address', async () => {
    const guesser = await connect('node1', app.url);
    // Twice the limit, since a new minute may begin on the way.
    const replies = await Promise.all(Array.from({ length: 21 }, (_, n) => guesser.request('/api/v1/views', { token: `guess-${n}` })));
    expect(replies.filter(({ status }) => status === 401).length).toBeGreaterThanOrEqual(10);
    const refusal = replies.find(({ status }) => status === 429);
    expect(refusal).toMatchObject({ headers: { 'retry-after': '60' }, text: expect.stringContaining('10 logins') });
    await expectOthersServed();
  });

  test('a viewer that never reads holds up no other viewer of the same view', async () => {
    const slow = await connect('hub', app.url, tokenOf('slow'));
    const stalled = (await slow.open('/api/v1/views/images/watch')).pause().on('error', () => undefined);
    onCleanup(() => stalled.destroy());
    const [watch, probe] = [await app.api.watch('images'), await dial(app)];
    // Each round renames 20 images of 50 kB, and all rounds together fill every buffer on the way.
    for (let round = 0; round < 12; round++) {
      const container = (n: number) => ({ 5: message({ 1: `c${n}`, 5: `i${n}`, 4: `${round}-${n}-`.padEnd(50_000, 'x') }) });
      probe.send(compressed(heading('renamer', 1, round), ...Array.from({ length: 20 }, (_, n) => entry(n + 1, container(n)))));
      await eventually(() => watch.current().nodes.some((node) => node.name.startsWith(`${round}-19-`)), { interval: 100 });
    }
    await watch.close();
  });

  test('a flooding probe waits its turn, and others pass it', async () => {
    const flooder = await dial(app);
    for (let n = 0; n <= 50_000; n++) flooder.send(frame('flooder', 1, n, n < 50_000 ? 'flooding' : 'flooded'));
    await eventually(async () => (await hostCount('flooding')) === 1);
    await expectOthersServed();
    expect(await hostCount('flooded')).toBe(0);
  });
});
