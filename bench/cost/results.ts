// Keeps each part's runs in a file, and turns them into rows of medians.

import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus, release, totalmem } from 'node:os';
import { join } from 'node:path';
import type { Figure, Unit } from './part.ts';
import { median } from './statistics.ts';

export interface Result {
  part: string;
  date: string;
  machine: string;
  runs: Figure[][];
}

export interface Row extends Figure {
  /** Heddle's figure in each run. */
  all: number[];
}

export function save(folder: string, part: string, runs: Figure[][]): void {
  const machine = `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${release()}`;
  const result: Result = { part, date: new Date().toISOString().slice(0, 10), machine, runs };
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, `${part}.json`), `${JSON.stringify(result).replaceAll('{"workload"', '\n$&')}\n`);
}

/** Those of `parts` that have been run, in that order. */
export function load(folder: string, parts: string[]): Result[] {
  const paths = parts.map((part) => join(folder, `${part}.json`)).filter((path) => existsSync(path));
  return paths.map((path) => JSON.parse(readFileSync(path, 'utf8')) as Result);
}

export function rows(results: Pick<Result, 'runs'>[]): Row[] {
  const figures = results.flatMap((result) => result.runs.flat());
  const name = ({ workload, measure }: Figure) => `${workload}\n${measure}`;
  return [...new Map(figures.map((figure) => [name(figure), figure])).values()].map((figure) => {
    const same = figures.filter((other) => name(other) === name(figure));
    const [all, scopes] = [same.map((it) => it.heddle), same.flatMap((it) => it.scope ?? [])];
    return { ...figure, all, heddle: median(all), scope: scopes.length > 0 ? median(scopes) : undefined };
  });
}

/** Unknown without a target, or without the figure of Scope's that the target needs. */
export function isMet({ heddle, scope, target }: Figure): boolean | undefined {
  if (!target) return undefined;
  if ('atMost' in target) return heddle <= target.atMost;
  if ('atLeast' in target) return heddle >= target.atLeast;
  return scope === undefined ? undefined : heddle * target.timesLess <= scope;
}

/** To three digits, or whole. */
export function amount(value: number, unit: Unit = ''): string {
  const digits = value.toLocaleString('en', Math.abs(value) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
  return digits + (unit === '% CPU' ? '%' : /^[A-Za-z]/.test(unit) ? ` ${unit}` : unit);
}
