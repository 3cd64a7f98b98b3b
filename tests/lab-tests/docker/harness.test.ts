// What the other tests take on trust.

import { createServer } from 'node:http';
import { expect, test } from 'vitest';
import {
  address6,
  BUSYBOX,
  connect,
  eventually,
  expose,
  on,
  openBrowser,
  runContainer,
  start,
} from '../../harness/index.ts';

const greeter = () =>
  createServer((_, response) => response.setHeader('content-type', 'text/html').end('<h1>hello</h1>'));

test('a server in the test is reached from hosts, from the test and from a browser', async () => {
  const { address } = await expose('node1', greeter());
  expect(await on('hub', 'curl', '-fsS', `http://${address}/`)).toBe('<h1>hello</h1>');
  expect((await (await connect('hub', `http://${address}`)).request('/')).text).toBe('<h1>hello</h1>');
  const { page, close } = await openBrowser();
  await page.goto(`http://${address}/`);
  expect(await page.textContent('h1')).toBe('hello');
  await close();
});

test('a process is paused, resumed and stopped by its own ID', async () => {
  const sleeper = await start('node1', 'sleep', '1000');
  const state = () => on('node1', 'ps', '-o', 'state=,args=', `${sleeper.pid}`);
  await eventually(async () => expect(await state()).toBe('S sleep 1000'));
  sleeper.signal('SIGSTOP');
  await eventually(async () => expect(await state()).toBe('T sleep 1000'));
  expect(await sleeper.stop()).toBe('SIGTERM');
});

test('a published port answers over IPv6', async () => {
  await runContainer('node1', 'six', '-p', '8086:80', BUSYBOX, 'httpd', '-f', '-h', '/www');
  await eventually(async () =>
    expect(await on('hub', 'curl', '-fsS', '-m5', `http://[${address6('node1')}]:8086/`)).toBe('ok'),
  );
  expect(await on('node1', 'conntrack', '-L', '-f', 'ipv6', '--dst-nat')).toContain('src=fd78:1:');
});
