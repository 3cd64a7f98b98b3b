// What a process costs: user, system and eBPF run time, resident memory and BPF maps.

import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { onCleanup, type Process, sleep } from '../../tests/harness/index.ts';
import { median } from './statistics.ts';

export interface Cost {
  /** Percent of one core, with `ebpf` included. */
  cpu: number;
  /** Zero unless `timeEbpf` is in force. */
  ebpf: number;
  /** The median of the samples, in MiB, with `maps` included. */
  memory: number;
  peak: number;
  maps: number;
}

type Metered = Pick<Process, 'machinePid'>;

const SAMPLE_MS = 1000;
const EBPF_STATISTICS = '/proc/sys/kernel/bpf_stats_enabled';
const MIB = 2 ** 20;

/** Starts to meter a process. The function that it returns stops, and gives the cost in between. */
export function meter({ machinePid }: Metered): () => Cost {
  const folder = `/proc/${machinePid}`;
  const objects = bpfDescriptors(folder);
  const [began, threads, ticks, ebpf] = [performance.now(), threadTimes(folder), cpuTicks(folder), ebpfTime(objects)];
  const maps = sumOnceEach(objects, 'map_id', 'memlock') / MIB;
  const mapped = maps > 0 ? mappedMaps(folder) : 0;
  const sample = () => field(read(`${folder}/status`), 'VmRSS') / 1024 - mapped + maps;
  const samples = [sample()];
  const timer = setInterval(() => samples.push(sample()), SAMPLE_MS).unref();

  return () => {
    clearInterval(timer);
    samples.push(sample());
    if (samples.some(Number.isNaN)) throw new Error(`process ${machinePid} ended while it was metered`);
    const percent = (ns: number) => ns / (performance.now() - began) / 1e4;
    // The threads' clocks are exact, but miss any thread that has ended; the process's ticks miss none.
    const exact = [...threadTimes(folder)].reduce((all, [id, ns]) => all + ns - (threads.get(id) ?? 0), 0);
    const coarse = (cpuTicks(folder) - ticks) * 1e7;
    const inKernel = percent(ebpfTime(objects) - ebpf);
    const cpu = percent(coarse - exact > 2e7 ? coarse : exact) + inKernel;
    return { cpu, ebpf: inKernel, memory: median(samples), peak: Math.max(...samples), maps };
  };
}

export async function costOver(seconds: number, process: Metered): Promise<Cost> {
  const stop = meter(process);
  await sleep(seconds * 1000);
  return stop();
}

/** Has the kernel time every eBPF program, which slows them a little. Returns a function that ends this. */
export function timeEbpf(): () => Promise<void> {
  if (read(EBPF_STATISTICS).trim() === '1') return async () => {};
  writeFileSync(EBPF_STATISTICS, '1');
  return onCleanup(() => writeFileSync(EBPF_STATISTICS, '0'));
}

/** Empty once its thread or descriptor has gone. */
function read(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

const field = (text: string, name: string) => Number(new RegExp(`^${name}:\\s*(\\d+)`, 'm').exec(text)?.[1]);

function threadTimes(folder: string): Map<string, number> {
  return new Map(readdirSync(`${folder}/task`).map((id) => [id, parseInt(read(`${folder}/task/${id}/schedstat`)) || 0]));
}

/** In hundredths of a second. */
function cpuTicks(folder: string): number {
  const fields = read(`${folder}/stat`).split(') ').at(-1)?.split(' ') ?? [];
  return Number(fields[11]) + Number(fields[12]);
}

function bpfDescriptors(folder: string): string[] {
  const paths = readdirSync(`${folder}/fdinfo`).map((name) => `${folder}/fdinfo/${name}`);
  return paths.filter((path) => /^(map|prog)_type:/m.test(read(path)));
}

const ebpfTime = (descriptors: string[]) => sumOnceEach(descriptors, 'prog_id', 'run_time_ns');

/** Several descriptors may lead to one map or program. */
function sumOnceEach(descriptors: string[], id: string, name: string): number {
  const values = new Map(descriptors.map(read).map((text) => [field(text, id), field(text, name)]));
  values.delete(NaN);
  return [...values.values()].reduce((all, value) => all + value, 0);
}

/** The MiB of maps that resident memory counts as well. A ring buffer is even mapped twice. */
function mappedMaps(folder: string): number {
  const regions = read(`${folder}/smaps`).split(/^(?=[0-9a-f]+-[0-9a-f]+ )/m);
  return regions.filter((it) => it.includes('anon_inode:bpf-map')).reduce((all, it) => all + field(it, 'Rss') / 1024, 0);
}
