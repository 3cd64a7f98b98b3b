// What the tests of findings share.

import { expect } from 'vitest';
import { type App, eventually, type Finding, heddle, type Outcome, tryOn } from '../harness/index.ts';

const PATIENCE = { timeout: 280_000, interval: 1000 };

/** Everything that a finding says. */
export const told = (finding: Finding) => [finding.message, ...finding.evidence, finding.remedy].join('\n');

async function matching(app: App, kind: string, about: RegExp): Promise<Finding[]> {
  return (await app.api.findings()).filter((finding) => finding.kind === kind && about.test(told(finding)));
}

/** Waits for exactly one finding of a kind whose words match. */
export function appears(app: App, kind: string, about = /./): Promise<Finding> {
  return eventually(async () => {
    const [finding, ...others] = await matching(app, kind, about);
    if (finding && others.length === 0) return finding;
    const all = (await app.api.findings()).map((it) => `${it.kind}: ${told(it)}`);
    throw new Error(`expected one ${kind} about ${about} among:\n${all.join('\n\n')}`);
  }, PATIENCE);
}

export function clears(app: App, kind: string, about = /./): Promise<void> {
  return eventually(async () => expect(await matching(app, kind, about)).toEqual([]), PATIENCE);
}

export function doctor(app: App, ...args: string[]): Promise<Outcome> {
  return tryOn('hub', heddle(), 'doctor', '--app', app.url, '--api-token', app.apiToken, ...args);
}

/** Every warning or error that shows until `work` is done and `seconds` have passed. */
export async function warningsDuring(app: App, seconds: number, work: Promise<unknown>): Promise<string[]> {
  const seen = new Set<string>();
  const end = Date.now() + seconds * 1000;
  let working = true;
  const watch = eventually(async () => {
    for (const it of await app.api.findings()) if (it.severity !== 'info') seen.add(`${it.kind}: ${told(it)}`);
    return !working && Date.now() >= end;
  }, PATIENCE);
  await Promise.all([work.finally(() => (working = false)), watch]);
  return [...seen];
}
