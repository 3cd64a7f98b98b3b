// What Weave Scope's app costs while made-up hosts report to it and its views are asked for.

import { deepStrictEqual, ok } from 'node:assert';
import { randomBytes } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { encode } from '@msgpack/msgpack';
import { sleep } from '../../tests/harness/index.ts';
import { type Cost, meter } from './meter.ts';
import { PER_HOST, reporter } from './scope-hosts.ts';
import { type ScopeApp, scopeNodes, startScopeApp } from './scope.ts';
import { median } from './statistics.ts';

const VIEWS = ['containers', 'pods', 'processes'] as const;
type ViewName = (typeof VIEWS)[number];

/** Between a probe's reports, and between requests for a view. */
const PERIOD_MS = 3000;
const FULL_EVERY = 3;
/** The reports that each host repeats. Together they outlast the 15 seconds that the app keeps. */
const CYCLE = 6;
const ID_BYTES = 16;
/** With fewer, a container's calls would come round to its own host. */
const FEWEST_HOSTS = 6;
/** Given JSON, the app would spend time to encode it again. Its probes send this. */
const HEADERS = { 'content-type': 'application/msgpack', 'content-encoding': 'gzip' };

export interface ScopeAppCost extends Cost {
  /** The median time to the last gzipped byte. */
  viewMs: Record<ViewName, number>;
}

/** Needs a lab. It takes about 25 seconds more than it is told to, and throws if any view is incomplete. */
export async function measureScopeApp(binary: string, plan: { hosts: number; seconds: number }): Promise<ScopeAppCost> {
  const { hosts, seconds } = plan;
  ok(hosts >= FEWEST_HOSTS, `Scope's made-up cluster needs ${FEWEST_HOSTS} hosts or more`);
  const cycles = Array.from({ length: hosts }, (_, host) => cycleOf(host, hosts));
  const app = await startScopeApp(binary);
  const done = new AbortController();
  const feeding = Promise.all(cycles.map((cycle, host) => feed(app, cycle, (PERIOD_MS * host) / hosts, done.signal)));

  const query = async () => {
    await sleep(CYCLE * PERIOD_MS);
    const [stop, end] = [meter(app.process), performance.now() + 1000 * seconds];
    const answers: { view: ViewName; ms: number; body: Buffer }[] = [];
    while (performance.now() < end) {
      for (const view of VIEWS) {
        const [began, pause] = [performance.now(), sleep(PERIOD_MS)];
        const body = await app.call(`/api/topology/${view}`);
        answers.push({ view, ms: performance.now() - began, body });
        await pause;
      }
    }
    return { cost: stop(), answers };
  };
  const [{ cost, answers }] = await Promise.all([query().finally(() => done.abort()), feeding]);
  await app.process.stop('SIGKILL');

  for (const { view, body } of answers) {
    const nodes = scopeNodes(body).filter((node) => !node.pseudo);
    const edges = nodes.reduce((all, node) => all + (node.adjacency?.length ?? 0), 0);
    const each = view === 'processes' ? PER_HOST.processes : PER_HOST.containers;
    deepStrictEqual({ view, nodes: nodes.length, edges }, { view, nodes: hosts * each, edges: hosts * PER_HOST.edges });
  }
  const ms = (view: ViewName) => median(answers.filter((it) => it.view === view).map((it) => it.ms));
  return { ...cost, viewMs: { containers: ms('containers'), pods: ms('pods'), processes: ms('processes') } };
}

/** Each is gzipped up to its ID, which comes last. The app caches views by ID, so every upload needs a new one. */
function cycleOf(host: number, hosts: number): Buffer[] {
  const [report, now] = [reporter(host, hosts), Date.now()];
  return Array.from({ length: CYCLE }, (_, index) => {
    const content = { ...report(now + index * PERIOD_MS, index % FULL_EVERY === 0), ID: ' '.repeat(ID_BYTES) };
    return gzipSync(encode(content).subarray(0, -ID_BYTES));
  });
}

async function feed(app: ScopeApp, cycle: Buffer[], afterMs: number, done: AbortSignal): Promise<void> {
  const first = performance.now() + afterMs;
  for (let turn = 0; !done.aborted; turn++) {
    await sleep(Math.max(0, first + turn * PERIOD_MS - performance.now()));
    const id = gzipSync(randomBytes(ID_BYTES / 2).toString('hex'));
    await app.call('/api/report', { body: Buffer.concat([cycle[turn % CYCLE] as Buffer, id]), headers: HEADERS });
  }
}
