// Bad, late and missing reports.

import { connect as connectSocket, createServer, type Socket } from 'node:net';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  type App,
  BUSYBOX,
  eventually,
  expose,
  named,
  runContainer,
  startApp,
  startProbe,
  startSimulator,
  theNode,
} from '../../harness/index.ts';
import { dial, frame, heading, message, stored, zeros } from './api-frames.ts';

let app: App;
beforeAll(async () => {
  app = await startApp();
});

const hostAppears = (name: string) => eventually(async () => theNode(await app.api.view('hosts'), name));

async function expectRefusal(reason: string, cause: RegExp, remedy: RegExp) {
  const refusal = await eventually(async () => (await app.api.status()).refusals.find((it) => cause.test(it.cause)) ?? false);
  expect(refusal).toMatchObject({ peer: expect.stringMatching(/^10\.77\.0\./), remedy: expect.stringMatching(remedy) });
  expect((await app.api.request('/metrics')).text).toMatch(new RegExp(`heddle_refusals_total\\{reason="${reason}"\\} [1-9]`));
}

describe.concurrent('ingest', () => {
  test.for([
    { name: 'garbage', data: Buffer.from('hello'), reason: 'malformed', cause: /not valid zstd/ },
    { name: 'bad-protobuf', data: stored(Buffer.alloc(9, 0xff)), reason: 'malformed', cause: /not a Heddle report/ },
    { name: 'text', data: '{"hello": 1}', reason: 'malformed', cause: /not a binary message/ },
    { name: 'expanding', data: zeros(17), reason: 'oversized', cause: /decompresses to more than the limit/ },
  ])('a frame of $name is refused, and the connection goes on', async ({ name, data, reason, cause }) => {
    const probe = await dial(app);
    probe.send(data);
    await eventually(() => expect(probe.replies).toEqual([{ resync: true, error: expect.stringMatching(cause) }]));
    await expectRefusal(reason, cause, /Heddle probe/);
    probe.send(frame(name, 1, 0, `after-${name}`));
    await hostAppears(`after-${name}`);
  });

  test('probes that stall within a large report hold up no other', async () => {
    const large = (id: string, more: boolean) =>
      stored(Buffer.concat([heading(id, 1, 0), message({ 6: Number(more), 8: message({ 2: message({ 1: id }) }), 99: Buffer.alloc(20_000) })]));
    const own = await startApp();
    const stalled = await Promise.all(Array.from({ length: 200 }, () => dial(own)));
    stalled.forEach((probe, n) => probe.send(large(`stalled-${n}`, true)));
    await eventually(async () => expect((await own.api.request('/metrics')).text).toMatch(/^heddle_frames_total 200$/m));
    (await dial(own)).send(large('whole', false));
    await eventually(async () => expect((await own.api.view('hosts')).nodes).toMatchObject([{ name: 'whole' }]));
    expect(await Promise.race([...stalled.map((probe) => probe.closed), 'all are open'])).toBe('all are open');
  });

  test('a frame past the size limit ends its own connection and no other', async () => {
    const [probe, bystander] = [await dial(app), await dial(app)];
    probe.send(Buffer.alloc(8 * 1024 * 1024 + 1));
    await probe.closed;
    expect(probe.replies).toMatchObject([{ error: expect.stringContaining('larger than the limit of 8388608 bytes') }]);
    await expectRefusal('oversized', /larger than the limit/, /Heddle probe/);
    bystander.send(frame('bystander', 1, 0, 'bystander'));
    await hostAppears('bystander');
  });

  test('a newer protocol is named', async () => {
    const probe = await dial(app);
    probe.send(frame('future', 1, 0, 'future', 99));
    expect(await probe.closed).toBe(1002);
    await expectRefusal('version', /protocol version 99/, /same release/);
  });

  test('after a gap nothing is applied until a new snapshot', async () => {
    const watch = await app.api.watch('hosts');
    const probe = await dial(app);
    probe.send(frame('gap', 1, 0, 'gap-first'));
    probe.send(frame('gap', 1, 1, 'gap-second'));
    const { id } = await hostAppears('gap-second');
    probe.send(frame('gap', 1, 3, 'gap-skipped'));
    probe.send(frame('gap', 1, 4, 'gap-skipped'));
    await expectRefusal('sequence', /frame 3 came where frame 2 was due/, /new snapshot/);
    // Once a later report has shown, these frames have had their chance.
    (await dial(app)).send(frame('gap-marker', 1, 0, 'gap-marker'));
    await eventually(() => theNode(watch.current(), 'gap-marker'));
    probe.send(frame('gap', 2, 0, 'gap-mended'));
    await eventually(() => expect(theNode(watch.current(), 'gap-mended').id).toBe(id));
    expect(probe.replies).toMatchObject([{ resync: true }]);
    expect(JSON.stringify(watch.events)).not.toContain('gap-skipped');
  });

  test('a silent connection is closed', async () => {
    expect(await (await dial(app)).closed).toBe(1008);
  });

  test('a probe gives up on an app that hangs, and reports again when it wakes', async () => {
    const own = await startApp();
    const simulator = await startSimulator(own, { hosts: 1 });
    await eventually(async () => (await own.api.status()).probe_count === 2);
    own.process.signal('SIGSTOP');
    await simulator.waitForLog(/has not answered for 30 s/);
    own.process.signal('SIGCONT');
    await simulator.waitForLog(/has not answered[^]*reporting to the app/);
    await eventually(async () => expect((await own.api.status()).probes).toMatchObject([{ state: 'live' }, { state: 'live' }]));
    await simulator.stop();
  });

  test('a wrong probe token is named at both ends, once', async () => {
    const probe = await startProbe('node2', { url: app.url, probeToken: 'not-the-token' });
    await probe.waitForLog(/401.*--probe-token/);
    await expectRefusal('token', /wrong token/, /--probe-token/);
    await eventually(async () => /reason="token"\} ([4-9]|\d\d)/.test((await app.api.request('/metrics')).text));
    await probe.stop();
    expect(probe.log().match(/answered 401/g)).toHaveLength(1);
    const status = await app.api.status();
    expect(status.refusals.filter(({ cause }) => cause.includes('wrong token'))).toHaveLength(1);
    expect(probe.log() + app.process.log() + JSON.stringify(status)).not.toContain('not-the-token');
  });

  test("a probe's late reports turn its nodes stale, and nothing flickers", async () => {
    const own = await startApp();
    const links: [Socket, Socket][] = [];
    let delayed = false;
    const delay = createServer((fromProbe) => {
      const toApp = connectSocket(own.api.socketPath);
      for (const socket of [fromProbe, toApp]) socket.on('error', () => undefined);
      toApp.pipe(fromProbe);
      if (!delayed) fromProbe.pipe(toApp);
      links.push([fromProbe, toApp]);
    });
    const { address } = await expose('hub', delay);
    await runContainer('node1', 'late', BUSYBOX);
    await startProbe('node1', { url: address, probeToken: own.probeToken });
    const { id } = await eventually(async () => theNode(await own.api.view('containers'), 'late'));
    const watch = await own.api.watch('containers', { q: 'name:late' });

    delayed = true;
    for (const [fromProbe] of links) fromProbe.unpipe();
    await eventually(() => theNode(watch.current(), 'late').stale);
    const { probes } = await eventually(async () => {
      const status = await own.api.status();
      expect(status.probes).toMatchObject([{ state: 'stale' }]);
      return status;
    });
    const turned = watch.events.find((event) => event.nodes.some((node) => node.stale));
    expect(Date.parse(turned!.summary.at) - Date.parse(probes[0]!.last_seen)).toBeGreaterThanOrEqual(15_000);

    delayed = false;
    for (const [fromProbe, toApp] of links) fromProbe.pipe(toApp);
    await eventually(() => !theNode(watch.current(), 'late').stale);
    const states = watch.events.flatMap((event) => named(event, 'late')).map((node) => `${node.id} ${node.stale}`);
    expect(states.filter((state, n) => state !== states[n - 1])).toEqual([`${id} false`, `${id} true`, `${id} false`]);
    expect(watch.events.flatMap((event) => (event.type === 'change' ? event.removed_nodes : []))).not.toContain(id);
  });
});
