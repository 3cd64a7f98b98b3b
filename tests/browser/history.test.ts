// The past of a simulated cluster. Each moment is known to be recorded before the browser asks for it.

import { beforeAll, expect, test } from 'vitest';
import type { components } from '../../ui/src/api/schema.js';
import { type App, startApp, startSimulator, theNode } from '../harness/index.ts';
import { expectErrors, picture, soon, useBrowser } from './suite.ts';
import { button, card, details, drawn, openMap, param, places, shortcut, simulatedApp } from './support.ts';

type Schemas = components['schemas'];

const ui = useBrowser();
let app: App;
/** Before and after a second cluster joins, whose pods are replaced all the time. */
let early: string, joined: string, late: string;

const timeline = () => app.api.get<Schemas['Timeline']>('/api/v1/history');
const diff = (from: string, to: string) => app.api.get<Schemas['Diff']>(`/api/v1/diff?view=pods&from=${from}&to=${to}`);
const bar = () => ui.page.getByRole('region', { name: 'Timeline' });
const updates = () => ui.page.getByRole('status', { name: 'Updates' }).innerText();

/** The newest recorded moment, once it passes a check. */
const recorded = (check: (at: string) => Promise<void>) =>
  soon(async () => {
    const at = (await timeline()).last!;
    expect(at).toBeDefined();
    await check(at);
    return at;
  });

async function expectMapOf(params: Record<string, string>) {
  const wanted = (await app.api.view('pods', params)).nodes.map(({ id }) => id).sort();
  await soon(async () => expect(Object.keys(await places(ui.page)).sort()).toEqual(wanted));
  await drawn(ui.page);
}

/** A window that ends about now gains edges and counts until every probe has reported its last step. */
const untilCounted = (window: { since: string; at: string }) =>
  soon(async () => {
    const { covered } = (await app.api.view('pods', window)).summary;
    expect(Date.parse(covered!.until)).toBeGreaterThanOrEqual(Date.parse(window.at));
    return covered!;
  });

beforeAll(async () => {
  ({ app } = await simulatedApp({ hosts: 3, podsPerHost: 10 }));
  const pods = async (at: string) => (await app.api.view('pods', { at })).summary.total;
  early = await recorded(async (at) => {
    expect(await pods(at)).toBe(30);
    expect((await app.api.view('pods', { at })).edges).not.toEqual([]);
  });
  const args = ['--cluster', 'second', '--pods-per-host', '10', '--churn', '100'];
  await startSimulator(app, { hosts: 1, seed: 2, args });
  joined = await recorded(async (at) => expect(await pods(at)).toBeGreaterThanOrEqual(40));
  late = await recorded(async (at) => {
    const fields = (await diff(joined, at)).changed.flatMap(({ changes }) => changes.map(({ field }) => field));
    expect(fields).toContain('replaced');
  });
});

test('the timeline scrubs and replays by keyboard, and leads back to live', async () => {
  const { page } = ui;
  await openMap(page, app, 'view=pods&group=none');
  expect(await bar().count()).toBe(0);
  await shortcut(page, 'h');
  await bar().locator('.change-marker').first().waitFor();
  await bar().getByRole('slider', { name: 'Moment' }).press('Home');
  const { first } = await timeline();
  await soon(() => expect(Date.parse(param(page, 'at')!)).toBe(Date.parse(first!)));
  expect(await updates()).toBe('Past');
  await shortcut(page, 'k');
  await soon(() => expect(Date.parse(param(page, 'at')!)).toBeGreaterThan(Date.parse(first!)));
  await button(page, 'Back to live').click();
  await soon(async () => expect(await updates()).toMatch(/^Live/));
  expect([param(page, 'at'), param(page, 'playing')]).toEqual([null, null]);
});

test('a link shows a past moment or a window, with each node’s own history', async () => {
  const { page } = ui;
  await openMap(page, app, `view=pods&group=none&at=${early}`);
  await expectMapOf({ at: early });
  expect(await bar().innerText()).toContain('The past');

  await openMap(page, app, `view=pods&group=none&since=${early}&at=${late}`);
  await untilCounted({ since: early, at: late });
  await expectMapOf({ since: early, at: late });
  await page.goto(`${app.url}/?view=pods&mode=table&rows=edges&since=${early}&at=${late}`);
  expect(await page.getByRole('columnheader', { name: /^Bytes/ }).innerText()).toBe('Bytes');

  const { id } = (await diff(early, joined)).added.nodes.find(({ kind }) => kind === 'pod')!;
  await openMap(page, app, `view=pods&group=none&at=${joined}&node=${id}`);
  const events = details(page).getByRole('region', { name: 'History' }).getByRole('listitem');
  await events.filter({ hasText: 'Appeared' }).first().getByRole('link').click();
  await card(page, id).waitFor({ state: 'attached' });
  expect(Date.parse(param(page, 'at')!)).toBeLessThanOrEqual(Date.parse(joined));
  expect(Date.parse(param(page, 'at')!)).toBeGreaterThan(Date.parse(early));
});

test('a window that ends about now gets its last counts while it is on screen', async () => {
  const window = { since: early, at: (await timeline()).last! };
  await openMap(ui.page, app, `view=pods&group=none&${new URLSearchParams(window).toString()}`);
  const { until } = await untilCounted(window);
  const end = await ui.page.evaluate((time) => new Date(time).toLocaleTimeString('en-GB'), until);
  await soon(async () => expect(await bar().innerText()).toMatch(new RegExp(`Counts cover .* to .*${end}`)));
  await expectMapOf(window);
});

test('a diff is drawn with signs and listed in words, and a rollout is one change', async () => {
  const { page } = ui;
  const list = (name: string) => page.getByRole('complementary', { name: 'Changes' }).getByRole('region', { name });
  const signs = async () => (await picture(page)).texts.map(({ text }) => text);
  const { added } = await diff(early, joined);
  await openMap(page, app, `view=pods&compare=${early}&at=${joined}`);
  expect(await list('Added').innerText()).toContain(added.nodes[0].name);
  const plusSigns = async () => (await signs()).filter((text) => text === '+ added').length;
  await soon(async () => expect(await plusSigns()).toBeGreaterThanOrEqual(10));

  await openMap(page, app, `view=pods&compare=${joined}&at=${late}`);
  expect(await list('Changed').innerText()).toMatch(/\d+ replaced by \d+/);
  await soon(async () => expect(await signs()).toContain('~ changed'));
});

test('in a diff, a folded group that is new is marked as added, and one with a rollout as changed', async () => {
  const { page } = ui;
  const groupsMarked = async (from: string, at: string, change: string) => {
    await openMap(page, app, `view=pods&group=namespace&compare=${from}&at=${at}`);
    const labels = await page.getByRole('option').evaluateAll((all) => all.map(({ ariaLabel }) => ariaLabel ?? ''));
    expect(labels.filter((label) => label.includes(' · pod · '))).toEqual([]);
    return labels.filter((label) => label.includes(' · group · ') && label.endsWith(change));
  };
  for (const [from, at, change] of [
    [early, joined, 'added'],
    [joined, late, 'changed'],
  ]) {
    const marked = await groupsMarked(from, at, change);
    expect(marked).toContainEqual(expect.stringContaining(' in second'));
    if (change === 'added') expect(marked.filter((label) => !label.includes(' in second'))).toEqual([]);
  }
});

test('what a diff removed is a ghost, whose details are those of the earlier moment', async () => {
  const { page } = ui;
  const query = `/api/v1/diff?view=pods&expand=true&from=${joined}&to=${late}`;
  const gone = (await app.api.get<Schemas['Diff']>(query)).removed.nodes.find(({ kind }) => kind === 'pod')!;
  // Seen without its replacement, the pod is a removal.
  await page.goto(`${app.url}/?view=pods&compare=${joined}&at=${late}&q=id:${gone.id}`);
  await soon(async () => expect(await card(page, gone.id).getAttribute('aria-label')).toMatch(/removed$/));
  await drawn(page);
  expect((await picture(page)).texts.map(({ text }) => text)).toContain('− removed');
  await page.getByRole('region', { name: 'Removed' }).getByRole('button').first().click();
  await details(page).getByRole('region', { name: 'Part of' }).waitFor();
});

test('policies can be downloaded, and pasted ones are checked', async () => {
  const { page } = ui;
  const shop = theNode(await app.api.view('namespaces', { at: early }), 'shop');
  await openMap(page, app, `view=namespaces&node=${shop.id}`);
  await details(page).getByRole('link', { name: 'NetworkPolicies' }).click();
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download').click()]);
  const yaml = Buffer.concat((await (await download.createReadStream()).toArray()) as Buffer[]).toString();
  expect(yaml).toContain('kind: NetworkPolicy');
  expect(await page.locator('pre').textContent()).toBe(yaml);

  const spec = { podSelector: {}, policyTypes: ['Ingress'] };
  const policy = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name: 'shut' }, spec };
  await page.getByLabel('Policies to check').fill(JSON.stringify(policy));
  await button(page, 'Check').click();
  expect(await page.locator('.blocked-flow').first().innerText()).toMatch(/blocked at ingress by .*shut/);
});

test('a gap is an error, and never an empty map', async () => {
  const { page } = ui;
  await page.goto('about:blank');
  await app.restart();
  const gap = await soon(async () => {
    const { gaps, last } = await timeline();
    const closed = gaps.find(({ cause, until }) => cause === 'unrecorded' && Date.parse(until) < Date.parse(last!));
    expect(closed).toBeDefined();
    return closed!;
  });
  await page.goto(`${app.url}/?view=pods&at=${new Date(Date.parse(gap.until) - 1).toISOString()}`);
  await page.getByRole('alert').getByText('History does not hold this time').waitFor();
  await bar().getByRole('img', { name: /^Nothing was recorded/ }).first().waitFor();

  await openMap(page, app, `view=pods&since=${early}`);
  await bar().getByText('This picture is incomplete').waitFor();
  expectErrors(ui, /404/);
});

test('an app without history says how to turn it on', async () => {
  const forgetful = await startApp({ anonymous: true, args: ['--no-history'] });
  await ui.page.goto(`${forgetful.url}/?timeline=true`);
  await soon(async () => expect(await bar().innerText()).toContain('--data-dir turns it on'));
});
