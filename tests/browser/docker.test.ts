// Real containers on a real host, some with names and labels meant to do harm.

import { beforeAll, expect, test } from 'vitest';
import {
  type App,
  BUSYBOX,
  docker,
  edgeLines,
  eventually,
  type Process,
  runContainer,
  sleep,
  startApp,
  startProbe,
  theNode,
  type View,
} from '../harness/index.ts';
import { expectErrors, overlapping, picture, soon, textOf, useBrowser } from './suite.ts';
import { button, card, cards, details, drawn, exported, openMap, places, rows } from './support.ts';

const HOSTILE = {
  html: '<img src=x onerror=alert(1)></text>',
  formula: '=HYPERLINK("x","y")',
  rtl: '\u202Egnp.exe שלום',
  long: 'wide'.repeat(1000),
};
/** As the UI writes them: an override of direction is spelled out. */
const SHOWN = Object.values(HOSTILE).map((text) => text.replace('\u202E', '<U+202E>'));

const ui = useBrowser();
let app: App;
let probe: Process;

const run = (name: string, project: string, service: string, ...args: string[]) =>
  runContainer(
    'node1',
    name,
    '-l',
    `com.docker.compose.project=${project}`,
    '-l',
    `com.docker.compose.service=${service}`,
    ...args,
  );

async function idOf(name: string): Promise<string> {
  return eventually(async () => theNode(await app.api.view('containers'), name).id);
}

beforeAll(async () => {
  app = await startApp({ anonymous: true });
  probe = await startProbe('node1', app);
  await run('server', 'demo', 'server', BUSYBOX, 'httpd', '-f', '-p', '8080', '-h', '/www');
  const ip = await docker('node1', 'inspect', '-f', '{{.NetworkSettings.IPAddress}}', 'server');
  await Promise.all([
    run('client', 'demo', 'client', BUSYBOX, 'sh', '-c', `while sleep 1; do wget -qO- ${ip}:8080; done`),
    // Docker allows none of this in a container's own name, but Compose's labels name workloads and namespaces.
    ...Object.entries(HOSTILE).map(([name, text]) => run(name, text, text, '-l', `note=${text}`, BUSYBOX)),
  ]);
  await eventually(async () => edgeLines(await app.api.view('containers')).includes('client -> server:8080'));
  await Promise.all(Object.keys(HOSTILE).map(idOf));
});

test('shows real containers and their edge, not as simulated, and groups them by Compose project', async () => {
  const { page } = ui;
  await openMap(page, app);
  expect(await page.title()).toBe('Containers · Heddle');
  expect(await textOf(page, 'contentinfo')).not.toMatch(/simulated/i);
  await card(page, await idOf('client')).click();
  expect(await details(page).getByRole('region', { name: 'Outbound' }).innerText()).toMatch(/server\s+8080/);
  await button(page, 'Group Auto').click();
  await page.getByRole('radio', { name: 'Compose project' }).click();
  await page.getByRole('option', { name: /^demo on .* · group/ }).waitFor();
});

test('hostile text is plain text on the map, in the table, details, menus and completions', async () => {
  const { page } = ui;
  const expectHarmless = async () => {
    expect(await page.locator('img:not(.brand img)').count()).toBe(0);
    expect(await page.locator('body').innerText()).not.toContain('\u202E');
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(1280);
  };
  for (const [index, text] of Object.values(HOSTILE).entries()) {
    await openMap(page, app, `view=workloads&node=${theNode(await app.api.view('workloads'), text).id}`);
    expect(await details(page).getByRole('heading', { level: 2 }).first().textContent()).toBe(SHOWN[index]);
    await button(details(page), Object.keys(HOSTILE)[index]).click();
    expect(await details(page).getByRole('region', { name: 'Labels' }).textContent()).toContain(SHOWN[index]);
    await expectHarmless();
  }

  await page.goto(`${app.url}/?view=workloads&mode=table`);
  await rows(page).first().waitFor();
  expect(await page.getByRole('rowheader').allTextContents()).toEqual(expect.arrayContaining(SHOWN));
  await button(page, 'Namespaces').click();
  const menu = page.getByRole('group', { name: 'Namespaces' });
  await soon(async () => expect(await menu.locator('label').allTextContents()).toEqual(expect.arrayContaining(SHOWN)));
  await expectHarmless();
  await page.getByRole('combobox').fill('ns:"<');
  await page.getByRole('option', { name: HOSTILE.html }).waitFor();
  await expectHarmless();
  await page.goto(`${app.url}/?mode=resources&fill=used`);
  await page.getByRole('button', { name: HOSTILE.html }).waitFor();
  await expectHarmless();
  expectErrors(ui, /400/);
});

test('hostile text is plain text in exports', async () => {
  const { page } = ui;
  await openMap(page, app, 'view=workloads&group=label:note&unfold=all');
  const { tags, texts } = await picture(page);
  expect(tags).toEqual(['path', 'text']);
  for (const text of SHOWN)
    expect(texts.filter((label) => label.text.startsWith(text.slice(0, 10))).length).toBeGreaterThan(1);
  expect(overlapping(texts)).toEqual([]);

  const csv = (await exported(page, 'Nodes as CSV')).toString();
  expect(csv).toContain(`,"'=HYPERLINK(""x"",""y"")",`);
  expect(csv).not.toContain(',"=');
  for (const text of [HOSTILE.html, HOSTILE.rtl, HOSTILE.long]) expect(csv).toContain(`,"${text}",`);
  const { nodes } = JSON.parse((await exported(page, 'View as JSON')).toString()) as View;
  expect(nodes.map(({ name }) => name)).toEqual(expect.arrayContaining(Object.values(HOSTILE)));
  expect((await exported(page, 'Map as PNG')).readUInt32BE(16)).toBeLessThan(4000);
});

test('an update moves neither the viewport nor a node, and pause holds it back', async () => {
  const { page } = ui;
  await openMap(page, app, 'view=containers&metric=cpu');
  await button(page, 'Zoom out').click();
  const before = await places(page);
  await run('second', 'demo', 'second', BUSYBOX);
  await card(page, await idOf('second')).waitFor();
  const after = await places(page);
  expect(after).toMatchObject(before);
  expect(overlapping(Object.values(after))).toEqual([]);

  await button(page, 'Pause').click();
  await run('third', 'demo', 'third', BUSYBOX);
  const third = await idOf('third');
  await sleep(1500);
  expect(await places(page)).toEqual(after);
  await button(page, 'Resume').click();
  await card(page, third).waitFor();
  expect(await places(page)).toMatchObject(after);
});

test('a degraded source, weak capture and a silent probe all show on the map, with cause and remedy', async () => {
  const { page } = ui;
  await openMap(page, app, 'view=containers');
  await probe.stop('SIGKILL');
  await startProbe('node2', app, { args: ['--docker-host', 'unix:///run/absent.sock', '--ebpf', 'off'] });
  await button(page, /^Capture: .*\(incomplete\)$/).click();
  expect(await textOf(page, 'group', 'How connections are seen')).toMatch(/miss[^]*What to do/i);

  await soon(async () =>
    expect((await app.api.view('containers')).nodes.filter(({ stale }) => stale).length).toBeGreaterThan(5),
  );
  const sources = (await app.api.status()).probes.flatMap((each) => each.sources);
  const { cause, remedy } = sources.find(({ name, state }) => name === 'docker' && state === 'degraded')!;
  await button(page, /blind spots$/).click();
  await soon(async () => {
    const text = await textOf(page, 'group', 'What the map cannot see');
    for (const part of [cause!, remedy!, 'Silent probe']) expect(text).toContain(part);
  });
  await drawn(page);
  await soon(async () => {
    const { texts, paths } = await picture(page);
    expect(texts.filter(({ text }) => text.startsWith('stale')).length).toBeGreaterThan(5);
    expect(paths.filter((path) => path.d.includes('C') && !path['stroke-dasharray'])).toEqual([]);
  });
  expect(await cards(page).count()).toBeGreaterThan(5);
  await page.getByRole('link', { name: 'Status' }).click();
  expect(await textOf(page, 'main')).toContain(remedy);
});
