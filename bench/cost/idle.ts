// A probe with nothing to watch and, on two more hosts, how well new clients are caught.

import { deepStrictEqual } from 'node:assert';
import { cleanUp, sleep } from '../../tests/harness/index.ts';
import { delays, shortLived } from './arrivals.ts';
import type { Part } from './part.ts';
import { costFigures, costs, plainHosts, probeHost } from './probes.ts';

export const idle: Part = {
  name: 'idle',
  prepare: async ({ scope, small, say }) => async () => {
    const traffic = await plainHosts(small ? 1 : 3);
    const resting = await probeHost('node1', scope);
    const [brief, late] = small ? [resting, resting] : await Promise.all([probeHost('node2', scope), probeHost('node3', scope)]);
    say('warming up');
    await sleep(small ? 0 : 15_000);
    const { api } = resting.heddle.app;

    // Hosts share a kernel, so the other hosts' connections would run the idle probe's eBPF programs too.
    say('measuring an idle host');
    const cost = await costs(resting, small ? 4 : 20);
    const own = (await api.view('processes')).nodes.filter((node) => node.pid === resting.heddle.probe.pid);
    deepStrictEqual(own.map(({ state, stale }) => ({ state, stale })), [{ state: 'running', stale: false }]);

    say('starting new clients');
    const clients = { traffic, patienceMs: 15_000 };
    const arrivals = await Promise.all([
      shortLived('Short-lived clients', brief, { ...clients, count: small ? 5 : 200, apartMs: 100 }),
      delays('A new connection, idle host', late, { ...clients, count: small ? 3 : 100, apartMs: 200 }, 100),
    ]);
    await cleanUp();
    return [...costFigures('Probe, idle', cost, { cpu: { timesLess: 3 }, memory: { atMost: 16 } }), ...arrivals.flat()];
  },
};
