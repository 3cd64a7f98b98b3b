// Makes the pictures in docs/images. With `--review FOLDER`, shows each size of cluster in each theme and window.
// usage: npx tsx bench/ui/screenshots.ts [simulated] [lab] | --review FOLDER

import { join } from 'node:path';
import { parseArgs } from 'node:util';
import type { Page } from 'playwright-core';
import { details, openMap, openUi, simulatedApp } from '../../tests/browser/support.ts';
import {
  cleanUp,
  eventually,
  podEdges,
  REPO,
  shop,
  shopEdges,
  sleep,
  startApp,
  startProbes,
  theNode,
  useLab,
} from '../../tests/harness/index.ts';

const { values, positionals } = parseArgs({ options: { review: { type: 'string' } }, allowPositionals: true });

async function shoot(page: Page, path: string): Promise<void> {
  await page.waitForFunction('document.fonts.status === "loaded" && !document.querySelector(".notice.busy")');
  await sleep(1000);
  await page.screenshot({ path });
  console.log(path);
}

const inDocs = (name: string) => join(REPO, 'docs/images', `${name}.png`);

async function review(folder: string): Promise<void> {
  await useLab('hub', 0);
  const { page } = await openUi();
  for (const [hosts, podsPerHost] of [
    [1, 5],
    [5, 10],
    [20, 25],
    [200, 25],
  ] as const) {
    const { app, simulator } = await simulatedApp({ hosts, podsPerHost });
    await sleep(6000);
    for (const [width, height] of [
      [1280, 720],
      [1920, 1080],
    ] as const) {
      await page.setViewportSize({ width, height });
      for (const theme of ['light', 'dark']) {
        await openMap(page, app, `view=pods&theme=${theme}`);
        await shoot(page, join(folder, `${hosts * podsPerHost}-pods-${width}-${theme}.png`));
      }
    }
    await simulator.stop();
    await app.process.stop();
  }
}

async function simulated(): Promise<void> {
  await useLab('hub', 0);
  const { app } = await simulatedApp({ hosts: 5, podsPerHost: 10 });
  // Long enough for the charts to have a shape.
  await sleep(60_000);
  const { page } = await openUi({ viewport: { width: 1600, height: 900 } });
  await openMap(page, app, 'view=pods&hide=system,stopped&theme=light');
  await shoot(page, inDocs('map'));
  const { id } = theNode(await app.api.view('workloads'), 'frontend');
  await openMap(page, app, `view=workloads&focus=${id}&direction=dependencies&node=${id}&metric=cpu&theme=dark`);
  await details(page).getByRole('img', { name: /^CPU/ }).waitFor();
  await shoot(page, inDocs('details'));
}

async function lab(): Promise<void> {
  await useLab('legacy', 2);
  const app = await startApp({ anonymous: true });
  await Promise.all([startProbes(app), shop()]);
  await eventually(async () => podEdges(await app.api.view('pods')).join() === shopEdges().join());
  await sleep(30_000);
  const { id } = theNode(await app.api.view('pods'), 'node-agent-node2');
  const { page } = await openUi({ viewport: { width: 1440, height: 760 } });
  await openMap(page, app, `view=pods&node=${id}&theme=light`);
  await shoot(page, inDocs('lab'));
}

try {
  if (values.review) await review(values.review);
  for (const [name, make] of Object.entries({ simulated, lab })) {
    if (values.review || (positionals.length > 0 && !positionals.includes(name))) continue;
    await make();
    await cleanUp();
  }
} finally {
  await cleanUp();
}
