// Clients of the controls, and the checks that every runtime must pass.

import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect } from 'vitest';
import { WebSocket } from 'ws';
import {
  eventually,
  freePort,
  heddle,
  onCleanup,
  openBrowser,
  startApp,
  startOidc,
  theNode,
  tryOn,
} from '../harness/index.ts';

export const ALLOW_ALL = ['--allow-logs', '--allow-exec', '--allow-lifecycle', '--allow-yaml'];
/** Logs a line of markup, and then a numbered line each second. */
export const TICKER = `trap exit TERM; echo '<img src=x onerror=alert(1)>'; echo 'a warning' >&2
  while :; do echo "tick $((n+=1))"; sleep 1; done`;

/** An app that browsers on the hub log in to through OIDC. */
export async function startAppWithLogin() {
  const port = freePort();
  const publicUrl = `http://127.0.0.1:${port}`;
  const oidc = await startOidc(publicUrl);
  return { ...(await startApp({ port, args: oidc.args })), oidc, publicUrl };
}

export const cli = (app, command, ...words) =>
  tryOn('hub', heddle(), command, '--app', app.url, '--api-token', app.apiToken, ...words);

/** Waits until the one node with this name is offered a control, and gives its ID. */
export const offering = (api, view, name, control) =>
  eventually(async () => {
    const { id } = theNode(await api.view(view), name);
    const { controls } = await api.node(id);
    expect(
      controls.offered.map((offer) => offer.control),
      JSON.stringify(controls.withheld),
    ).toContain(control);
    return id;
  });

export const act = (api, id, action, options = {}) =>
  api.request(`/api/v1/nodes/${id}/actions`, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(action),
    ...options,
  });

/** Opens a log. `texts` grows as lines come, and `ended` gives the last event. */
export async function followLog(api, id, params = {}) {
  const response = await api.open(`/api/v1/nodes/${id}/logs?${new URLSearchParams(params)}`);
  expect(response.statusCode).toBe(200);
  onCleanup(() => response.destroy());
  const texts = [];
  const ended = new Promise((resolve) => {
    createInterface(response)
      .on('error', resolve)
      .on('line', (line) => {
        const event = line.startsWith('data:') ? JSON.parse(line.slice('data:'.length)) : { lines: [] };
        if (event.lines) texts.push(...event.lines.map(({ text }) => text));
        else resolve(event);
      });
  });
  return { texts, ended };
}

export async function readLog(api, id, params = {}) {
  const { texts, ended } = await followLog(api, id, params);
  expect(await ended).toMatchObject({ type: 'end' });
  return texts;
}

export async function openTerminal({ api, apiToken }, id) {
  const headers = { authorization: `Bearer ${apiToken}` };
  const socket = new WebSocket(`ws+unix:${api.socketPath}:/api/v1/nodes/${id}/terminal`, { headers });
  onCleanup(() => socket.terminate());
  const events = [];
  let screen = '';
  socket.on('message', (data, binary) => (binary ? (screen += data) : events.push(JSON.parse(data))));
  await once(socket, 'open');
  socket.send(JSON.stringify({ type: 'open', columns: 91, rows: 17 }));
  await eventually(() => events.length > 0);
  expect(events).toEqual([{ type: 'opened' }]);
  const type = (line) => socket.send(Buffer.from(`${line}\n`));
  /** Types a line until its answer shows. */
  const run = (line, answer) =>
    eventually(() => {
      if (!screen.includes(answer)) type(line);
      expect(screen).toContain(answer);
    });
  return { socket, events, type, run };
}

/** Resizes a terminal, reads its exit code, and drops one whose processes ignore a hang-up. */
export async function checkTerminal(app, id, processes) {
  const [first, second] = await Promise.all([openTerminal(app, id), openTerminal(app, id)]);
  await first.run('stty size', '17 91');
  first.socket.send(JSON.stringify({ type: 'resize', columns: 123, rows: 45 }));
  await first.run('stty size', '45 123');

  second.type(`trap '' HUP; env -i sleep 7001 & setsid sleep 7002`);
  await eventually(async () => expect((await processes()).match(/sleep 700[12]/g)).toHaveLength(2));
  second.socket.terminate();
  await eventually(async () => expect(await processes()).not.toContain('sleep 700'));

  first.type('exit 7');
  await eventually(() => expect(first.events.at(-1)).toEqual({ type: 'exit', code: 7 }));
}

/** Logs an operator in, follows the log of a node that runs `TICKER`, and runs a command in it. */
export async function checkInBrowser({ oidc, publicUrl }, view, id) {
  const { page, errors } = await openBrowser();
  await page.goto(publicUrl);
  await oidc.logIn(page, 'operator');
  // The provider's pages have no icon, which Chromium logs as an error.
  errors.length = 0;
  const scripts = [];
  page.on('request', (request) => scripts.push(request.url()));
  await page.goto(`${publicUrl}/?view=${view}&mode=table&node=${id}`);
  const controls = page.getByRole('region', { name: 'Controls' });

  await controls.getByRole('button', { name: 'Logs' }).click();
  const log = page.getByRole('log');
  const newest = async () => Number([...(await log.innerText()).matchAll(/tick (\d+)/g)].at(-1)?.[1]);
  const before = await eventually(async () => (await newest()) || false);
  await eventually(async () => expect(await newest()).toBeGreaterThan(before + 1));
  await page.getByLabel('Search the log').fill('<IMG');
  await eventually(async () => expect(await log.innerText()).toMatch(/^[\d:]+\s+<img src=x onerror=alert\(1\)>\s*$/));
  expect(await log.locator('img').count()).toBe(0);

  expect(scripts.filter((url) => url.includes('Terminal'))).toEqual([]);
  await controls.getByRole('button', { name: 'Terminal' }).click();
  await page.getByRole('status').filter({ hasText: /^Connected$/ }).last().waitFor();
  await page.locator('.xterm').click();
  await page.keyboard.type('echo $((6 * 7)) in $(cat /www/*)\n');
  await page.locator('.xterm').getByText('42 in ok').waitFor();
  expect(scripts.filter((url) => url.includes('Terminal'))).not.toEqual([]);
  expect(errors).toEqual([]);
  return { page, controls };
}
