// A screen answers what was asked, whatever came before, and its exports and links keep what it shows.

import { beforeAll, expect, test } from 'vitest';
import type { components } from '../../ui/src/api/schema.js';
import { type App, named, startSimulator, theNode } from '../harness/index.ts';
import { expectErrors, picture, soon, useBrowser } from './suite.ts';
import { button, card, cards, details, drawn, exported, openMap, param, rows, simulatedApp } from './support.ts';

type Schemas = components['schemas'];

const ui = useBrowser();
let app: App;

beforeAll(async () => {
  ({ app } = await simulatedApp({ hosts: 60, podsPerHost: 6 }));
});

const database = async () => named(await app.api.view('pods', { namespace: 'payments' }), 'ledger-db-0')[0];

test('dependents are all of them, whatever was filtered or drilled into, and a picture says whose they are', async () => {
  const { page } = ui;
  const { id, host } = await database();
  const all = await app.api.view('pods', { focus: id, direction: 'dependents' });
  expect(new Set(all.nodes.map(({ namespace }) => namespace)).size).toBeGreaterThan(1);
  await openMap(page, app, `view=pods&namespace=payments&within=${host}&node=${id}`);
  await button(details(page), 'Dependents').click();
  await soon(async () => expect(await cards(page).count()).toBe(all.nodes.length));
  await drawn(page);
  expect((await picture(page)).texts.at(-1)!.text).toContain('Dependents of ledger-db-0');
  expect(await button(page, 'Export').evaluate((it) => it === document.activeElement)).toBe(true);
});

test("a namespace's details count each kind apart", async () => {
  const { id } = theNode(await app.api.view('namespaces'), 'shop');
  const { children } = await app.api.get<Schemas['NodeDetails']>(`/api/v1/nodes/${id}`);
  await openMap(ui.page, app, `view=namespaces&node=${id}`);
  for (const [kind, name] of [['workload', 'Workloads'], ['service', 'Services']]) {
    const counted = await details(ui.page).getByRole('region', { name }).locator('h3 small').innerText();
    expect(Number(counted)).toBe(children.filter((child) => child.kind === kind).length);
  }
});

test("a host's details count each kind apart", async () => {
  const { host } = await database();
  await openMap(ui.page, app, `view=hosts&q=id:${host}&node=${host}`);
  const counted = await details(ui.page).getByRole('region', { name: 'Pods' }).locator('h3 small').innerText();
  expect(Number(counted)).toBe((await app.api.view('pods', { within: host })).nodes.filter(({ kind }) => kind === 'pod').length);
});

test('one pod that is searched for has its neighbours, faint', async () => {
  await openMap(ui.page, app, 'view=pods&group=none&namespace=payments&q=ledger-db-0');
  const texts = (await picture(ui.page)).texts.map(({ text }) => text);
  expect(texts.filter((text) => text.startsWith('context')).length).toBeGreaterThan(0);
  expect(texts.filter((text) => /Unconnected|No edges shown/.test(text))).toEqual([]);
});

test('a folded group unfolds as the end of a path, and says what to do as a focus', async () => {
  const { page } = ui;
  const { id } = await database();
  const groups = await app.api.view('pods', { group: 'namespace' });
  const [payments, shop] = ['payments', 'shop'].map((name) => theNode(groups, name).id);
  await openMap(page, app, `view=pods&group=namespace&unfold=${payments}&path_from=${id}`);
  await card(page, shop).dispatchEvent('click');
  const [checkout] = named(await app.api.view('pods', { focus: id, direction: 'dependents' }), /^checkout/).filter((it) => it.namespace === 'shop');
  await card(page, checkout.id).dispatchEvent('click');
  await soon(() => expect([param(page, 'focus'), param(page, 'path_to')]).toEqual([id, checkout.id]));
  await drawn(page);

  await openMap(page, app, `view=pods&group=namespace&node=${shop}`);
  await page.keyboard.press(']');
  await page.getByRole('heading', { name: 'Choose something inside the group' }).waitFor();
  await page.getByRole('link', { name: 'Unfold it' }).click();
  await card(page, checkout.id).waitFor();
  expectErrors(ui, /404/);
});

test('where no path joins two nodes, it says so, and offers another end', async () => {
  const { page } = ui;
  const [{ id }, [other]] = [await database(), named(await app.api.view('pods', { namespace: 'shop' }), 'postgres-0')];
  await page.goto(`${app.url}/?view=pods&focus=${id}&path_to=${other.id}`);
  await page.getByRole('heading', { name: 'No path joins these two' }).waitFor();
  await page.getByRole('link', { name: 'Choose another end' }).click();
  await page.getByText('Select the other end of the path').waitFor();
});

test('a container has the name of its pod on the map, in the table and in CSV', async () => {
  const { page } = ui;
  const pods = named(await app.api.view('pods', { namespace: 'shop' }), /^checkout/).map(({ name }) => name).sort();
  expect(pods.length).toBeGreaterThan(1);
  await openMap(page, app, 'view=containers&namespace=shop&q=name=checkout');
  const texts = (await picture(page)).texts.map(({ text }) => text);
  for (const pod of pods) expect(texts).toContainEqual(expect.stringMatching(`^checkout…${pod.slice(-5)}`));
  await button(page, 'Table').click();
  await soon(async () => expect((await rows(page).locator('[data-column=pod]').allInnerTexts()).sort()).toEqual(pods));
  const csv = String(await exported(page, 'Nodes as CSV'));
  for (const pod of pods) expect(csv).toContain(`,"${pod}"\r\n`);
});

test('resources have tiles that can be seen on a large host, and mark a focus', async () => {
  const { page } = ui;
  const { id, host } = await database();
  // The simulator's hosts are all small.
  await page.route('**/views/hosts*', async (route) => {
    const json = await app.api.view('hosts');
    for (const node of json.nodes) Object.assign(node.metrics, { memory: 2 ** 39, memory_limit: 2 ** 40 });
    await route.fulfill({ json });
  });
  for (const fill of ['used', 'capacity']) {
    await page.goto(`${app.url}/?view=pods&focus=${id}&direction=dependents&mode=resources&fill=${fill}`);
    const first = page.locator('.host').first();
    await first.locator('.tile.marked').first().waitFor();
    expect(await first.getAttribute('data-node-id')).toBe(host);
    expect(await first.innerText()).toMatch(/drawn [\d,]+ times as large as the rest/);
    const sides = await page.locator('button.tile').evaluateAll((all) => all.map((it) => Math.min(it.clientWidth, it.clientHeight)));
    expect(Math.min(...sides)).toBeGreaterThanOrEqual(4);
  }
  await page.unroute('**/views/hosts*');
});

test('after a drill or "Path to…" by keyboard, the map has the focus', async () => {
  const { page } = ui;
  const { id } = await database();
  for (const control of [details(page).getByRole('link', { name: /^Drill into/ }), button(details(page), 'Path to…')]) {
    await openMap(page, app, `view=pods&q=ledger&node=${id}`);
    await control.press('Enter');
    await details(page).waitFor({ state: 'detached' });
    await drawn(page);
    await soon(async () => expect(await page.evaluate(() => document.activeElement!.className)).toContain('surface'));
  }
});

test('a link scrolls to its row, and CSV has the order of the table', async () => {
  const { page } = ui;
  const { id } = await database();
  await page.goto(`${app.url}/?view=pods&mode=table&sort=name&node=${id}`);
  await soon(async () => {
    const [row, grid] = await Promise.all([page.locator(`#row-${id}`).boundingBox(), page.getByRole('grid').boundingBox()]);
    expect(row!.y > grid!.y && row!.y + row!.height <= grid!.y + grid!.height + 1).toBe(true);
  });
  await page.goto(`${app.url}/?view=pods&mode=table&sort=-memory&paused=true`);
  await rows(page).first().waitFor();
  const onScreen = await rows(page).evaluateAll((all) => all.map((row) => row.dataset.nodeId));
  const inFile = (await exported(page, 'Nodes as CSV')).toString().split('\r\n').slice(1, onScreen.length + 1);
  expect(inFile.map((line) => line.split('"')[1])).toEqual(onScreen);
});

test.each([800, 1024, 1280])('in a window %i px wide, no view is cut off the top bar', async (width) => {
  const { page } = ui;
  await page.setViewportSize({ width, height: 720 });
  await openMap(page, app, 'view=namespaces');
  const views = page.getByRole('navigation', { name: 'Views' });
  await views.getByRole('link', { name: 'Hosts 60' }).waitFor();
  expect(await views.evaluate((it) => [it.scrollWidth - it.clientWidth, it.scrollHeight - it.clientHeight])).toEqual([0, 0]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
});

test('in a window 360 px wide, the views can be chosen, and the panel leaves the map in sight', async () => {
  const { page } = ui;
  const { id } = await database();
  await page.setViewportSize({ width: 360, height: 740 });
  await openMap(page, app, `view=pods&q=ledger&node=${id}`);
  expect((await page.getByRole('navigation', { name: 'Views' }).boundingBox())!.width).toBeGreaterThan(300);
  await button(details(page), 'Dependents').click();
  await soon(() => expect(param(page, 'focus')).toBe(id));
  await drawn(page);
  const [node, panel] = await Promise.all([card(page, id).boundingBox(), details(page).boundingBox()]);
  expect(node!.y + node!.height).toBeLessThan(panel!.y);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
});

test('Compare names the pod of each container, and a drilled pod that is deleted says so', async () => {
  const { page } = ui;
  await page.setViewportSize({ width: 1280, height: 720 });
  const newest = async () => (await app.api.get<Schemas['Timeline']>('/api/v1/history')).last!;
  const before = await newest();
  await startSimulator(app, { hosts: 1, seed: 2, args: ['--cluster', 'second', '--pods-per-host', '10', '--churn', '100'] });
  const pod = await soon(async () => {
    const [first] = named(await app.api.view('pods', { cluster: 'second', at: await newest() }), /^frontend/);
    expect(first).toBeDefined();
    return first;
  });
  await page.goto(`${app.url}/?view=containers&cluster=second&q=frontend&compare=${before}&at=${await newest()}`);
  await page.getByRole('complementary', { name: 'Changes' }).getByText(/^frontend in frontend…\w{5}$/).first().waitFor();

  await page.goto(`${app.url}/?view=containers&cluster=second&within=${pod.id}`);
  await page.getByRole('heading', { name: 'What you drilled into has gone' }).waitFor({ timeout: 180_000 });
  await page.getByRole('link', { name: 'Show all containers' }).click();
  await drawn(page);
  expectErrors(ui, /404/);
});
