// Which new clients reach the map, and how soon.

import { deepStrictEqual } from 'node:assert';
import { symlinkSync } from 'node:fs';
import { basename, join } from 'node:path';
import { edgeLines, eventually, freePort, on, scratch, sleep, start } from '../../tests/harness/index.ts';
import type { Figure } from './part.ts';
import type { Probes } from './probes.ts';
import { type ScopeApp, scopeClients } from './scope.ts';
import { median, percentile } from './statistics.ts';

export interface Clients {
  traffic: string;
  count: number;
  /** The mean time between their starts. */
  apartMs: number;
  /** How long after the last has started Scope may take to show them. */
  patienceMs: number;
}

/** When each name was first seen, by the wall clock. */
type Sightings = Map<string, number>;

/** Starts processes named `prefix-N`, at uneven times so as to fall on every phase of a probe's timers. */
async function startClients(host: string, clients: Clients, prefix: string, words: string): Promise<Sightings> {
  const folder = scratch();
  const lines = Array.from({ length: clients.count }, (_, index) => {
    const [name, pause] = [`${prefix}-${index}`, (clients.apartMs * (2 + 2 * ((index * 0.618) % 1))) / 3000];
    symlinkSync(clients.traffic, join(folder, name));
    return `echo ${name} $EPOCHREALTIME; ${folder}/${name} ${words} >/dev/null & sleep ${pause.toFixed(3)}`;
  });
  const output = await on(host, 'bash', '-c', `exec 2>/dev/null\n${lines.join('\n')}`, { env: { LC_ALL: 'C' } });
  return new Map(output.split('\n').map((line) => [line.split(' ')[0] ?? '', 1000 * Number(line.split(' ')[1])]));
}

async function pollScope(app: ScopeApp, clients: Clients, prefix: string, pauseMs: number): Promise<Sightings> {
  const seen: Sightings = new Map();
  const deadline = Date.now() + clients.count * clients.apartMs + clients.patienceMs;
  for (; seen.size < clients.count && Date.now() < deadline; await sleep(pauseMs)) {
    const names = (await scopeClients(app)).map((node) => basename(node.label));
    for (const name of names) if (name.startsWith(prefix) && !seen.has(name)) seen.set(name, Date.now());
  }
  return seen;
}

async function expectEdges({ heddle }: Probes, names: Sightings, port: number): Promise<number> {
  const wanted = [...names.keys()].map((name) => `${name} -> traffic:${port}`).sort();
  return eventually(async () => {
    const drawn = edgeLines(await heddle.app.api.view('processes')).filter((line) => line.endsWith(`:${port}`));
    deepStrictEqual(drawn, wanted);
    return drawn.length;
  });
}

/** Clients that each connect once and are gone within milliseconds. */
export async function shortLived(workload: string, probes: Probes, clients: Clients): Promise<Figure[]> {
  const [{ host }, port] = [probes.heddle, freePort()];
  await (await start(host, clients.traffic, 'serve', 'server', `${port}`)).waitForLog(/ready/, { interval: 20 });
  const [started, scope] = await Promise.all([
    startClients(host, clients, 'brief', `call 1 1 1 tcp 127.0.0.1:${port}`),
    probes.scope && pollScope(probes.scope.app, clients, 'brief', 1000),
  ]);
  const heddle = await expectEdges(probes, started, port);
  return [{ workload, measure: `Edges drawn, of ${clients.count}`, unit: '', heddle, scope: scope?.size }];
}

/** Clients that each hold one connection. Heddle is read from its watch stream, and Scope by polling. */
export async function delays(workload: string, probes: Probes, clients: Clients, pollMs: number): Promise<Figure[]> {
  const [{ host, app }, port] = [probes.heddle, freePort()];
  await (await start(host, clients.traffic, 'sink', `127.0.0.1:${port}`)).waitForLog(/ready/, { interval: 20 });
  const watch = await app.api.watch('processes');
  const [names, seen] = [new Map<string, string>(), new Map() as Sightings];
  const follow = () => {
    for (const { nodes, edges } of watch.events.splice(0)) {
      for (const node of nodes) names.set(node.id, node.name);
      const sources = edges.filter((edge) => edge.port === port).map((edge) => names.get(edge.source) ?? '');
      for (const name of sources) if (!seen.has(name)) seen.set(name, Date.now());
    }
    return seen.size >= clients.count;
  };
  const [started, scopeSeen] = await Promise.all([
    startClients(host, clients, 'late', `hold 1 127.0.0.1:${port}`),
    probes.scope && pollScope(probes.scope.app, clients, 'late', pollMs),
    eventually(follow, { interval: 5 }),
  ]);
  await watch.close();
  const drawn = await expectEdges(probes, started, port);

  const seconds = (sightings: Sightings) => [...sightings].map(([name, at]) => (at - (started.get(name) ?? NaN)) / 1000);
  const figure = (measure: string, of: (values: number[]) => number, target: Figure['target']): Figure => {
    const scope = scopeSeen?.size ? of(seconds(scopeSeen)) : undefined;
    return { workload, measure, unit: 's', heddle: of(seconds(seen)), scope, target };
  };
  return [
    figure('Time to show, median', median, { timesLess: 20 }),
    figure('Time to show, p99', (values) => percentile(values, 0.99), { atMost: 1 }),
    { workload, measure: `New edges drawn, of ${clients.count}`, unit: '', heddle: drawn, scope: scopeSeen?.size },
  ];
}
