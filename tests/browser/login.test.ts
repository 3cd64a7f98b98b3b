// Login through a real OIDC provider, behind a proxy that adds a path prefix and changes the Host header.

import { createServer, request } from 'node:http';
import { beforeAll, expect, test } from 'vitest';
import { address, type App, eventually, expose, freePort, type Oidc, openBrowser, startApp, startOidc, startSimulator } from '../harness/index.ts';

const PREFIX = '/tools/heddle';
let app: App;
let oidc: Oidc;
let url: string;

beforeAll(async () => {
  const port = freePort();
  url = `http://${address('hub')}:${port}${PREFIX}`;
  oidc = await startOidc(url);
  app = await startApp({ args: oidc.args });
  const proxy = createServer((asked, answer) => {
    if (!asked.url?.startsWith(`${PREFIX}/`)) return void answer.writeHead(404).end();
    const headers = { ...asked.headers, host: 'app' };
    const onward = request({ socketPath: app.api.socketPath, method: asked.method, path: asked.url.slice(PREFIX.length), headers });
    onward.on('response', (reply) => reply.pipe(answer.writeHead(reply.statusCode ?? 502, reply.headers)));
    answer.on('close', () => onward.destroy());
    asked.pipe(onward.on('error', () => answer.destroy()));
  });
  await expose('hub', proxy, port);
  await startSimulator(app, { hosts: 2, args: ['--pods-per-host', '15', '--churn', '0'] });
  await eventually(async () => (await app.api.view('namespaces')).edges.length > 0);
});

const audit = async () => (await app.api.get<{ entries: object[] }>('/api/v1/audit')).entries;

test('a deep link survives the login of a slow-clocked browser, whose group limits the map', async () => {
  const { page, context, errors, close } = await openBrowser({ args: ['--disable-gpu'] });
  await context.addInitScript('Date.now = ((now) => () => now() - 600_000)(Date.now)');
  const link = `${url}/?view=pods&mode=table&group=none`;
  await page.goto(link);
  await oidc.logIn(page, 'shopkeeper');
  await page.getByTitle('shopkeeper@example.test: operator in shop').waitFor();
  await page.getByRole('rowheader').filter({ hasText: 'frontend' }).first().waitFor();
  expect(Object.fromEntries(new URL(page.url()).searchParams)).toMatchObject({ view: 'pods', mode: 'table' });
  const namespaces = await page.locator('[data-kind=pod] [data-column=namespace]').allInnerTexts();
  expect([...new Set(namespaces)]).toEqual(['shop']);
  expect(await audit()).toContainEqual(expect.objectContaining({ user: 'shopkeeper@example.test', via: 'oidc', action: 'login', ok: true }));
  expect((await context.cookies()).filter(({ name }) => name.startsWith('heddle'))).toMatchObject([
    { name: 'heddle_session', path: `${PREFIX}/api/v1`, httpOnly: true, sameSite: 'Strict' },
  ]);
  expect(errors).toEqual([]);

  await app.restart();
  await page.reload();
  await page.getByRole('button', { name: 'Log out' }).click();
  await page.getByLabel('API token').fill(app.apiToken);
  await page.getByRole('button', { name: 'Log in', exact: true }).click();
  await page.getByTitle('api-token: admin').waitFor();
  await close();
});

test('a person without a role is told so, and an answer to nobody logs nobody in', async () => {
  const { page } = await openBrowser({ args: ['--disable-gpu'] });
  await page.goto(`${url}/`);
  const answered = page.waitForRequest(/api\/v1\/callback/);
  await oidc.logIn(page, 'stranger');
  expect(await page.getByRole('alert').innerText()).toContain('no role');
  expect(await audit()).toContainEqual(expect.objectContaining({ user: 'stranger@example.test', action: 'login', ok: false }));
  await page.goto((await answered).url());
  expect(await page.getByRole('alert').innerText()).toContain('began in another tab');
});
