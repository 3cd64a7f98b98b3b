// Drives the UI. Nothing here needs Vitest, so the benchmark and the screenshot script use it too.

import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import type { AxeResults } from 'axe-core';
import type { Locator, Page } from 'playwright-core';
import { type App, type BrowserOptions, eventually, openBrowser, startApp, startSimulator } from '../harness/index.ts';

export interface Cluster {
  hosts: number;
  podsPerHost: number;
  /** Percent of the pods replaced each minute. */
  churn?: number;
}

/** Fills an app with a simulated cluster, and waits until all of it is there. */
export async function simulate(app: App, { hosts, podsPerHost, churn = 0 }: Cluster) {
  const simulator = await startSimulator(app, {
    hosts,
    args: ['--pods-per-host', `${podsPerHost}`, '--churn', `${churn}`],
  });
  await eventually(
    async () => {
      // The cluster probe alone brings every pod, so wait for the hosts' probes too.
      if ((await app.api.status()).probe_count <= hosts) return false;
      const { views } = await app.api.get<{ views: { name: string; nodes: number }[] }>('/api/v1/views');
      return views.some(({ name, nodes }) => name === 'pods' && nodes >= hosts * podsPerHost);
    },
    { timeout: 900_000 },
  );
  await eventually(async () => (await app.api.view('namespaces')).edges.length > 0, { timeout: 300_000 });
  return simulator;
}

export async function simulatedApp(cluster: Cluster) {
  const app = await startApp({ anonymous: true });
  return { app, simulator: await simulate(app, cluster) };
}

/** With UI_DIST set to the output of `vite build`, that UI stands in for the one in the binary. */
export async function openUi(options: BrowserOptions = {}) {
  const dist = process.env.UI_DIST;
  // Chromium takes a page that did not come from the network for a public one.
  const args = [
    '--disable-gpu',
    ...(dist ? ['--disable-features=LocalNetworkAccessChecks'] : []),
    ...(options.args ?? []),
  ];
  const opened = await openBrowser({ ...options, args });
  if (dist) {
    await opened.context.route(/\/(assets\/[^/]+|(\?.*)?)$/, (route) => {
      const file = /assets\/[^/]+$/.exec(route.request().url())?.[0] ?? 'index.html';
      return route.fulfill({ path: resolve(dist, file) });
    });
  }
  return opened;
}

/** Waits until the map on screen answers the URL. */
export async function drawn(page: Page): Promise<void> {
  await page.locator('[data-outdated=false] [data-drawn=true]').waitFor();
}

export async function openMap(page: Page, app: Pick<App, 'url'>, query = ''): Promise<void> {
  await page.goto(`${app.url}/?${query}`);
  await drawn(page);
}

export const cards = (page: Page) => page.locator('[role=option][data-node-id]');
export const card = (page: Page, id: string) => page.locator(`[role=option][data-node-id="${id}"]`);
export const rows = (page: Page) => page.locator('[role=rowgroup] > [role=row]');
export const details = (page: Page) => page.getByRole('complementary', { name: 'Details' });
export const button = (within: Page | Locator, name: string | RegExp) =>
  within.getByRole('button', { name, exact: true });
export const param = (page: Page, name: string) => new URL(page.url()).searchParams.get(name);

export interface Place {
  x: number;
  y: number;
  width: number;
  height: number;
}

/** Where each node is on screen, by ID. */
export async function places(page: Page): Promise<Record<string, Place>> {
  return Object.fromEntries(
    await cards(page).evaluateAll((all) =>
      all.map((element): [string, Place] => {
        const { x, y, width, height } = element.getBoundingClientRect();
        return [element.dataset.nodeId ?? '', { x, y, width, height }];
      }),
    ),
  );
}

/** Presses a key while no field has the focus. */
export async function shortcut(page: Page, key: string): Promise<void> {
  await page.locator('.brand').click();
  await page.keyboard.press(key);
}

export async function exported(page: Page, choice: string): Promise<Buffer> {
  await button(page, 'Export').click();
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, choice).click()]);
  const chunks = await (await download.createReadStream()).toArray();
  return Buffer.concat(chunks as Buffer[]);
}

/** What axe rates as serious or critical. */
export async function violations(page: Page): Promise<string[]> {
  await page.evaluate(await readFile(createRequire(import.meta.url).resolve('axe-core/axe.min.js'), 'utf8'));
  const results = await page.evaluate<AxeResults>("axe.run({ resultTypes: ['violations'] })");
  return results.violations
    .filter(({ impact }) => impact === 'serious' || impact === 'critical')
    .flatMap(({ id, nodes }) =>
      nodes.slice(0, 3).map((node) => `${id}: ${node.html.slice(0, 200)} ${node.failureSummary}`),
    );
}
