// Measures the UI in Chromium on simulated clusters. Give it a release build in LAB_HEDDLE, and a quiet machine.
// usage: npx tsx bench/ui/run.ts [200] [2000] [150000] [memory] [--minutes N]

import { readdirSync } from 'node:fs';
import { cpus, loadavg, setPriority } from 'node:os';
import { parseArgs } from 'node:util';
import type { Browser, Page } from 'playwright-core';
import { type Cluster, drawn, openMap, openUi, simulatedApp } from '../../tests/browser/support.ts';
import { cleanUp, eventually, sleep, useLab } from '../../tests/harness/index.ts';
import { median } from '../cost/statistics.ts';

const LOADS = 5;
const PATIENCE_MS = 300_000;
const LIVE_SECONDS = 30;
const LONGEST_TASK_MS = 100;

interface Case extends Cluster {
  query: string;
  targetMs: number;
}

const CASES: Record<string, Case> = {
  200: { hosts: 10, podsPerHost: 20, query: 'view=pods', targetMs: 1000 },
  2000: { hosts: 80, podsPerHost: 25, query: 'view=pods&group=none', targetMs: 3000 },
  150000: { hosts: 5000, podsPerHost: 30, query: 'view=pods', targetMs: 3000 },
};

/** Notes when the first map has reached the screen, and the length of every task over 50 ms. */
const STOPWATCH = `
  window.longTasks = [];
  new PerformanceObserver((list) => longTasks.push(...list.getEntries().map((task) => task.duration))).observe({ type: 'longtask' });
  window.firstMap = new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (!document.querySelector('[data-drawn=true]')) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
    });
    observer.observe(document, { subtree: true, attributeFilter: ['data-drawn'] });
  });`;

function report(name: string, figures: string, met: boolean): void {
  console.log(`${met ? 'met   ' : 'MISSED'} ${name}: ${figures} (load ${loadavg()[0]?.toFixed(1)})`);
  if (!met) process.exitCode = 1;
}

/** A page with an empty cache. */
async function freshPage(browser: Browser): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  page.setDefaultTimeout(PATIENCE_MS);
  await page.addInitScript(STOPWATCH);
  return page;
}

async function measureSpeed(name: string, { query, targetMs, ...cluster }: Case): Promise<void> {
  const { app, simulator } = await simulatedApp({ ...cluster, churn: 2 });
  const { browser } = await openUi();
  // The app has finished starting once history has its first moment.
  await eventually(async () => Boolean((await app.api.get<{ last?: string }>('/api/v1/history')).last));
  // The simulator stands for other machines, so it gives way to the app and the browser.
  for (const thread of readdirSync(`/proc/${simulator.machinePid}/task`)) setPriority(Number(thread), 19);
  const times: number[] = [];
  for (let load = 1; load <= LOADS; load++) {
    const page = await freshPage(browser);
    await sleep(1500);
    await page.goto(`${app.url}/?${query}`, { waitUntil: 'commit' });
    times.push(Math.round(await page.evaluate<number>('firstMap')));
    if (load === LOADS) {
      console.log(`       ${await page.getByTestId('summary').innerText()}`);
      report(`${name} pods, first map`, `median ${median(times)} ms of ${times.join(', ')}`, median(times) <= targetMs);
      await sleep(1000);
      await page.evaluate('longTasks.length = 0');
      await sleep(LIVE_SECONDS * 1000);
      const tasks = await page.evaluate<number[]>('longTasks');
      const longest = Math.max(0, ...tasks);
      const live = (await page.getByRole('status', { name: 'Updates' }).innerText()).startsWith('Live');
      const figures =
        tasks.length > 0 ? `${tasks.length} tasks over 50 ms, the longest ${longest} ms` : 'no task over 50 ms';
      report(`${name} pods, ${LIVE_SECONDS} s of updates`, figures, live && longest <= LONGEST_TASK_MS);
    }
    await page.close();
  }
}

/** After a collection, the heaps of the page and its workers, and the number of DOM nodes. */
async function footprint(page: Page): Promise<{ megabytes: number; nodes: number }> {
  const session = await page.context().newCDPSession(page);
  await session.send('HeapProfiler.collectGarbage');
  let bytes = (await session.send('Runtime.getHeapUsage')).usedSize;
  for (const worker of page.workers()) await worker.evaluate('gc()');
  const { targetInfos } = await session.send('Target.getTargets');
  for (const { targetId } of targetInfos.filter(({ type }) => type === 'worker')) {
    const { sessionId } = await session.send('Target.attachToTarget', { targetId, flatten: false });
    const reply = new Promise<number>((resolve) =>
      session.on('Target.receivedMessageFromTarget', ({ message }) => {
        const { result } = JSON.parse(message) as { result?: { usedSize: number } };
        if (result) resolve(result.usedSize);
      }),
    );
    await session.send('Target.sendMessageToTarget', {
      sessionId,
      message: '{"id":1,"method":"Runtime.getHeapUsage"}',
    });
    bytes += await reply;
    await session.send('Target.detachFromTarget', { sessionId });
  }
  const { nodes } = await session.send('Memory.getDOMCounters');
  await session.detach();
  return { megabytes: bytes / 2 ** 20, nodes };
}

async function measureMemory(minutes: number): Promise<void> {
  const { app } = await simulatedApp({ hosts: 10, podsPerHost: 20, churn: 5 });
  const { page, errors } = await openUi({ args: ['--js-flags=--expose-gc'] });
  page.setDefaultTimeout(PATIENCE_MS);
  await openMap(page, app, 'view=pods&metric=cpu');
  const samples: number[] = [];
  const started = Date.now();
  for (let minute = 1; minute <= minutes; minute++) {
    await sleep(Math.max(0, started + minute * 60_000 - Date.now()));
    await drawn(page);
    const { megabytes, nodes } = await footprint(page);
    samples.push(megabytes);
    console.log(`       minute ${minute}: ${megabytes.toFixed(1)} MiB, ${nodes} DOM nodes`);
  }
  // The first third is left to the compiler, whose output counts as heap.
  const third = Math.ceil(minutes / 3);
  // An update between the collection and the reading adds garbage, so the floor is what shows a leak.
  const [middle, last] = [Math.min(...samples.slice(third, 2 * third)), Math.min(...samples.slice(-third))];
  const figures = `at least ${middle.toFixed(1)} MiB in the middle third, ${last.toFixed(1)} MiB in the last; ${errors.length} errors`;
  report(`memory over ${minutes} minutes`, figures, last <= middle * 1.05 && errors.length === 0);
}

const { values, positionals } = parseArgs({
  options: { minutes: { type: 'string', default: '30' } },
  allowPositionals: true,
});
console.log(`${cpus().length} cores, ${cpus()[0]?.model}`);
for (const name of positionals.length > 0 ? positionals : Object.keys(CASES)) {
  const speedCase = CASES[name];
  if (!speedCase && name !== 'memory')
    throw new Error(`no case ${name}: use ${Object.keys(CASES).join(', ')} or memory`);
  try {
    await useLab('hub', 0);
    await (speedCase ? measureSpeed(name, speedCase) : measureMemory(Number(values.minutes)));
  } finally {
    await cleanUp();
  }
}
