// Four simulated clusters on one app, and then on two shards: what each takes, and the delay that NATS adds.
// usage, as root: LAB_HEDDLE=$(scripts/build release) npx tsx bench/replicas/run.ts [--hosts N] [--seconds N]

import { cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { cleanUp, eventually, type Process, sleep, startSimulator, useLab } from '../../tests/harness/index.ts';
import { type Replica, startReplica } from '../../tests/replicas/replica.ts';
import { startNats } from '../../tests/replicas/servers.ts';
import { type Cost, meter } from '../cost/meter.ts';
import { sum } from '../cost/statistics.ts';

const SHARDS = { east: ['a', 'b'], west: ['c', 'd'] };
const CLUSTERS = Object.values(SHARDS).flat();
const MOST_SHARE = 0.6;

const { values } = parseArgs({
  options: { hosts: { type: 'string', default: '100' }, seconds: { type: 'string', default: '60' } },
});
const [hosts, seconds] = [Number(values.hosts), Number(values.seconds)];
if (![hosts, seconds].every((value) => Number.isInteger(value) && value > 0)) {
  throw new Error('--hosts and --seconds take whole numbers from 1');
}

/** The clusters report to these apps in turn, so half of them come through the shard that does not hold them. */
async function simulate(apps: Replica[]): Promise<Process[]> {
  const simulators = await Promise.all(
    CLUSTERS.map((cluster, index) =>
      startSimulator(apps[index % apps.length] as Replica, { hosts, seed: index + 1, args: ['--cluster', cluster] }),
    ),
  );
  const probes = async () => sum(await Promise.all(apps.map(async ({ api }) => (await api.status()).probe_count)));
  await eventually(async () => (await probes()) === CLUSTERS.length * (hosts + 1), { timeout: 900_000 });
  return simulators;
}

/** Over the second half of the time, when the first snapshots are long past. */
async function steadyCost(processes: Process[], onSteady?: () => Promise<void>): Promise<Cost[]> {
  await sleep(seconds * 500);
  await onSteady?.();
  const meters = processes.map(meter);
  await sleep(seconds * 500);
  return meters.map((stop) => stop());
}

/** The apps' own metrics, added up. */
async function metrics(apps: Replica[]): Promise<Map<string, number>> {
  const all = new Map<string, number>();
  for (const { api } of apps) {
    const { text } = await api.request('/metrics');
    for (const [, name = '', value] of text.matchAll(/^heddle_((?:log_delay|frame)\S+) (\S+)$/gm)) {
      all.set(name, (all.get(name) ?? 0) + Number(value));
    }
  }
  return all;
}

function row(name: string, { memory, cpu }: Cost, note = ''): void {
  console.log(`| ${name} | ${memory.toFixed()} MiB${note} | ${cpu.toFixed(1)}% |`);
}

async function measure(): Promise<boolean> {
  const alone = await startReplica('alone');
  const simulators = await simulate([alone]);
  const [whole] = (await steadyCost([alone.process])) as [Cost];
  await Promise.all([...simulators, alone.process].map((process) => process.stop()));

  const nats = await startNats(3);
  const shard = (name: string, clusters: string[]) =>
    startReplica(name, nats, { args: ['--shard', `${name}=${clusters.join()}`] });
  const shards = await Promise.all(Object.entries(SHARDS).map(([name, clusters]) => shard(name, clusters)));
  await simulate(shards);
  let before = new Map<string, number>();
  const processes = [...shards, ...nats.nodes].map(({ process }) => process);
  const costs = await steadyCost(processes, async () => void (before = await metrics(shards)));
  const after = await metrics(shards);
  const added = (name: string) => (after.get(name) ?? NaN) - (before.get(name) ?? NaN);
  const frames = added('log_delay_seconds_count');
  const within = (part: number) => {
    const buckets = [...after.keys()].filter((name) => name.includes('_bucket') && added(name) >= part * frames);
    return Math.min(...buckets.map((name) => Number(/le="([\d.e-]+)"/.exec(name)?.[1] ?? Infinity) * 1000));
  };

  const began = performance.now();
  await shard('east', SHARDS.east);
  const catchUp = (performance.now() - began) / 1000;

  console.log(`${CLUSTERS.length} clusters of ${hosts} hosts and ${hosts * 30} pods, on ${cpus().length} cores of ${cpus()[0]?.model}\n`);
  console.log('| Process | Memory | CPU, of one core |\n| --- | --- | --- |');
  row('One app with all four', whole);
  const shares = costs.slice(0, shards.length).map((cost, index) => {
    row(`Shard ${shards[index]?.name}`, cost, ` (${((100 * cost.memory) / whole.memory).toFixed()}%)`);
    return cost.memory / whole.memory;
  });
  costs.slice(shards.length).forEach((cost, index) => row(`NATS server ${index + 1}`, cost));
  const perSecond = (name: string) => (added(name) / (seconds / 2)).toFixed();
  const mean = ((1000 * added('log_delay_seconds_sum')) / frames).toFixed(1);
  console.log(`\nThe log takes ${perSecond('frames_total')} frames and ${perSecond('frame_bytes_total')} bytes a second.`);
  console.log(`NATS adds ${mean} ms on average over ${frames} frames: at most ${within(0.5)} ms to half, and ${within(0.99)} ms to 99%.`);
  console.log(`A new replica is ready after ${catchUp.toFixed(1)} s.`);
  return shares.every((share) => share <= MOST_SHARE);
}

try {
  await useLab('hub');
  if (!(await measure())) {
    console.error(`A shard takes more than ${MOST_SHARE * 100}% of the memory of one app.`);
    process.exitCode = 1;
  }
} finally {
  await cleanUp();
}
