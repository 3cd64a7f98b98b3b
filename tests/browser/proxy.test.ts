// Behind Debian's nginx, which passes no WebSocket upgrade unless told to.

import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { address, type App, eventually, freePort, on, scratch, start, startApp, theNode } from '../harness/index.ts';
import { expectErrors, soon, textOf, useBrowser } from './suite.ts';
import { button, details, drawn, exported, simulate } from './support.ts';

const ui = useBrowser();
let app: App;

beforeAll(async () => {
  app = await startApp();
  await simulate(app, { hosts: 1, podsPerHost: 5 });
});

/** Serves the app at /tools/heddle/, and nothing anywhere else. */
async function proxy(settings: string): Promise<string> {
  const [folder, port] = [scratch(), freePort()];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map(
    (name) => `${name}_temp_path ${folder}/${name};`,
  );
  const config = `
    daemon off; master_process off; pid ${folder}/pid; events {}
    http {
      access_log off; ${temporary.join(' ')}
      server {
        listen ${port};
        location / { return 404; }
        location /tools/heddle/ {
          proxy_pass ${app.url}/;
          proxy_set_header Host $http_host;
          proxy_set_header Upgrade "";
          ${settings}
        }
      }
    }`;
  writeFileSync(join(folder, 'nginx.conf'), config);
  await start('hub', '/usr/sbin/nginx', '-e', 'stderr', '-c', join(folder, 'nginx.conf'));
  const url = `http://${address('hub')}:${port}/tools/heddle/`;
  await eventually(() => on('hub', 'curl', '-fsS', `${url}healthz`));
  return url;
}

async function expectFiguresToMove() {
  const figures = async () => (await ui.page.locator('[data-column=cpu], [data-column=memory]').allInnerTexts()).join();
  await ui.page.locator('[data-column=cpu]').first().waitFor();
  const first = await figures();
  await soon(async () => expect(await figures()).not.toBe(first));
}

test('a deep link logs in and works under a prefix, asks nothing of the outside, and outlives idle cuts', async () => {
  const { page } = ui;
  // Shorter than the three seconds between figures, so that nginx cuts every stream.
  const url = await proxy('proxy_read_timeout 2s;');
  const requests: string[] = [];
  ui.context.on('request', (request) => requests.push(request.url()));
  const { id, name } = theNode(await app.api.view('pods'), /^node-agent/);
  await page.goto(`${url}?view=pods&node=${id}#token=${app.apiToken}`);
  await drawn(page);
  await details(page).getByRole('heading', { name }).waitFor();
  expect(page.url()).toBe(`${url}?view=pods&node=${id}`);
  expect((await exported(page, 'Map as SVG')).toString()).toContain('node-agent');
  expect(await page.evaluate(() => [...document.fonts].map(({ status }) => status))).toEqual(['loaded']);

  await button(page, 'Table').click();
  await soon(() => expect(requests.filter((request) => /watch.*group=none/.test(request)).length).toBeGreaterThan(2));
  await expectFiguresToMove();
  expect(await textOf(page, 'status', 'Updates')).toMatch(/^Live/);
  expect(
    requests.filter(
      (request) => !request.replace('blob:', '').startsWith(request.startsWith('blob:') ? new URL(url).origin : url),
    ),
  ).toEqual([]);
  await button(page, 'Pause').click();
  expectErrors(ui, /ERR_INCOMPLETE_CHUNKED_ENCODING/);
});

test('polls when the proxy buffers the stream', async () => {
  const url = await proxy('proxy_ignore_headers X-Accel-Buffering; proxy_buffer_size 512k; proxy_buffers 4 512k;');
  await ui.page.goto(`${url}?view=pods&mode=table#token=${app.apiToken}`);
  await soon(async () => expect(await textOf(ui.page, 'status', 'Updates')).toBe('Live, by polling'));
  await expectFiguresToMove();
});
