// What a process holds, and whether that grows.

import { readdirSync, readFileSync } from 'node:fs';
import type { Process } from '../../tests/harness/index.ts';
import { median } from '../cost/statistics.ts';

export interface Reading {
  /** Resident and anonymous: the pages of the binary come and go with the machine's cache. */
  mebibytes: number;
  descriptors: number;
}

interface Series {
  name: string;
  readings: Reading[];
}

/** How much more than `before` still counts as flat. */
const SLACK: Record<keyof Reading, (before: number) => number> = {
  mebibytes: (before) => Math.max(before / 10, 2),
  descriptors: () => 3,
};

export function read({ machinePid }: Process): Reading {
  const kibibytes = /RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${machinePid}/status`, 'utf8'))?.[1];
  return { mebibytes: Number(kibibytes) / 1024, descriptors: readdirSync(`/proc/${machinePid}/fd`).length };
}

export function latest(series: Series[]): string {
  const words = ({ mebibytes, descriptors }: Reading) => `${mebibytes.toFixed(1)} MiB, ${descriptors} descriptors`;
  return series.map(({ name, readings }) => [name, ...readings.slice(-1).map(words)].join(' ')).join('; ');
}

/** Prints the median of each quarter of the run. The first is the warm-up, so the last is held to the second. */
export function judge(series: Series[]): boolean {
  console.log('| Process | Measure | 1st quarter | 2nd | 3rd | 4th | |\n| --- | --- | --- | --- | --- | --- | --- |');
  const verdicts = series.flatMap(({ name, readings }) =>
    (['mebibytes', 'descriptors'] as const).map((measure) => {
      const size = readings.length / 4;
      const quarter = (index: number) => median(readings.slice(index * size, (index + 1) * size).map((it) => it[measure]));
      const flat = quarter(3) - quarter(1) <= SLACK[measure](quarter(1));
      const cells = [0, 1, 2, 3].map((index) => +quarter(index).toFixed(1));
      console.log(`| ${[name, measure, ...cells, flat ? 'flat' : 'GROWS'].join(' | ')} |`);
      return flat;
    }),
  );
  return verdicts.every(Boolean);
}
