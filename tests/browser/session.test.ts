// What a page keeps and says when its session changes under it.

import { createServer } from 'node:http';
import type { Page } from 'playwright-core';
import { beforeAll, expect, test } from 'vitest';
import { type App, BUSYBOX, eventually, expose, freePort, heddle, loginOf, on, runContainer, sessionStatus, start, startApp, startProbe, theNode } from '../harness/index.ts';
import { accessFile, grant, replace, tokenOf } from '../lab-tests/access-support.ts';
import { expectErrors, soon, textOf, useBrowser } from './suite.ts';
import { button, exported, violations } from './support.ts';

const ui = useBrowser();
const LASTING = [grant('operator', 'operator'), grant('limited', 'viewer', ['compose:shop'])];
let app: App;
let roles: string;

beforeAll(async () => {
  roles = accessFile(...LASTING, grant('mover', 'admin'));
  app = await startApp({ args: ['--access-file', roles] });
  await runContainer('node1', 'vault', BUSYBOX);
  await runContainer('node1', 'till', '--label=com.docker.compose.project=shop', '--label=com.docker.compose.service=till', BUSYBOX);
  await startProbe('node1', app, { args: ['--allow-exec'] });
  for (const name of ['vault', 'till']) await eventually(async () => theNode(await app.api.view('containers'), name));
});

const table = () => `${app.url}/?view=containers&mode=table&group=none`;
const row = (page: Page, name: string) => page.getByRole('rowheader', { name });
const copyOfSession = async (): Promise<[string, string]> => [
  (await ui.context.cookies()).map(({ name, value }) => `${name}=${value}`).join('; '),
  await ui.page.evaluate("localStorage.getItem('heddle-browser-key')"),
];

async function openAs(name: string) {
  await ui.page.goto('about:blank');
  await ui.page.goto(`${table()}#token=${tokenOf(name)}`);
  await row(ui.page, 'vault').waitFor();
}

async function openTerminal(page: Page, command: string) {
  await row(page, 'vault').click();
  await button(page, 'Terminal').click();
  await page.getByRole('status').filter({ hasText: /^Connected$/ }).waitFor();
  await page.locator('.xterm').click();
  await page.keyboard.type(`${command}\n`);
  await soon(async () => expect(await on('node1', 'ps', '-eo', 'args')).toContain(command));
}

test("another's login link ends the old session, with all that it had open in any tab", async () => {
  const [{ page }, second] = [ui, await ui.context.newPage()];
  await openAs('operator');
  await openTerminal(page, 'sleep 7101');
  const old = await copyOfSession();
  expect(await sessionStatus(app.api, ...old)).toBe(200);
  // One's own link ends nothing.
  await second.goto(`${table()}#token=${tokenOf('operator')}`);
  await openTerminal(second, 'sleep 7102');
  await button(second, 'Pause').click();
  expect(await on('node1', 'ps', '-eo', 'args')).toContain('sleep 7101');

  await page.evaluate((token) => (location.hash = `token=${token}`), 'a-mistyped-token');
  expect(await textOf(page, 'alert')).toMatch(/login failed.*still logged in as operator/);
  await page.evaluate((token) => (location.hash = `token=${token}`), tokenOf('limited'));
  for (const tab of [page, second]) {
    await tab.getByTitle('limited: viewer in compose:shop').waitFor();
    await tab.getByText('The session of operator has ended').waitFor();
    await row(tab, 'till').waitFor();
    expect([await tab.getByText('vault').count(), await tab.locator('.xterm').count()]).toEqual([0, 0]);
    const csv = (await exported(tab, 'Nodes as CSV')).toString();
    expect([csv.includes('till'), csv.includes('vault')]).toEqual([true, false]);
  }
  expect(await sessionStatus(app.api, ...old)).toBe(401);
  await soon(async () => expect(await on('node1', 'ps', '-eo', 'args')).not.toContain('sleep 710'));
  await second.close();
  expectErrors(ui, /40[14]/);
});

test('a tab that has seen its session end still says whose it was when another begins', async () => {
  const { page } = ui;
  await openAs('operator');
  const headers = { 'x-requested-with': 'heddle', 'heddle-browser-key': (await copyOfSession())[1] };
  await page.evaluate((headers) => fetch('api/v1/session', { method: 'DELETE', headers }).then(({ ok }) => ok), headers);
  await page.getByLabel('API token').waitFor();
  await page.evaluate((token) => (location.hash = `token=${token}`), tokenOf('limited'));
  await page.getByText('The session of operator has ended').waitFor();
  expectErrors(ui, /401/);
});

test('a changed role shows, and takes with it what only the old one could see', async () => {
  const { page } = ui;
  await openAs('mover');
  await page.getByTitle('mover: admin').waitFor();
  replace(roles, [...LASTING, grant('mover', 'viewer', ['compose:shop'])].join('\n'));
  await page.getByTitle('mover: viewer in compose:shop').waitFor();
  await page.getByText('Your role has changed to viewer in compose:shop.').waitFor();
  await row(page, 'till').waitFor();
  expect(await row(page, 'vault').count()).toBe(0);

  replace(roles, [...LASTING, grant('mover', 'operator')].join('\n'));
  await page.getByTitle('mover: operator').waitFor();
  await row(page, 'vault').waitFor();
});

test('a logout while offline says that it has not happened, and happens later, even in another tab', async () => {
  await openAs('operator');
  const [old, page] = [await copyOfSession(), await ui.context.newPage()];
  await ui.page.goto('about:blank');
  await page.goto(table());
  await row(page, 'vault').waitFor();
  await ui.context.setOffline(true);
  await button(page, 'Log out').click();
  await page.getByRole('alert').getByText('You are not logged out yet').waitFor();
  expect([await row(page, 'vault').count(), await violations(page)]).toEqual([0, []]);
  // Chromium ends a closing tab's offline mode a moment before its scripts, which would then log out after all.
  await page.evaluate(() => void (window.fetch = () => Promise.reject(new TypeError('Failed to fetch'))));
  await page.close();
  expect(await sessionStatus(app.api, ...old)).toBe(200);

  await ui.context.setOffline(false);
  await ui.page.goto(table());
  await ui.page.getByLabel('API token').waitFor();
  expect(await sessionStatus(app.api, ...old)).toBe(401);
  expectErrors(ui, /ERR_INTERNET_DISCONNECTED/);
});

test('the cookie that a page on another port of the host gets is of no use to it', async () => {
  let taken = '';
  const server = createServer((request, response) => {
    taken += request.headers.cookie ?? '';
    response.end('hello');
  });
  const neighbour = await expose('hub', server);
  await openAs('operator');
  await ui.page.goto(`http://${neighbour.address}/api/v1/bait`);
  expect([taken.includes('heddle_session='), await ui.page.evaluate('localStorage.length')]).toEqual([true, 0]);
  expect([await sessionStatus(app.api, taken), await sessionStatus(app.api, taken, 'a-guess')]).toEqual([401, 401]);
  await ui.page.goto(table());
  await row(ui.page, 'vault').waitFor();
});

test("a login to one of a machine's apps leaves that to another alone", async () => {
  const links: string[] = [];
  for (const port of [freePort(), freePort()]) {
    links.push((await loginOf(await start('hub', heddle(), 'app', '--listen', `127.0.0.1:${port}`))).link);
  }
  for (const url of [...links, ...links.map((link) => link.replace(/#.*/, ''))]) {
    await ui.page.goto(url);
    await ui.page.getByTitle('api-token: admin').waitFor();
  }
  await ui.page.getByText('Nothing has been reported yet').waitFor();
});
