import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import {
  BUSYBOX,
  connect,
  docker,
  eventually,
  freePort,
  runContainer,
  scratch,
  sleep,
  start,
  startApp,
  startProbe,
  theNode,
} from '../../harness/index.ts';
import {
  act,
  ALLOW_ALL,
  checkInBrowser,
  checkTerminal,
  cli,
  followLog,
  offering,
  openTerminal,
  readLog,
  startAppWithLogin,
  TICKER,
} from '../controls-support.ts';

let app;

async function container(name, script = 'trap exit TERM; while :; do sleep 1; done', ...flags) {
  await runContainer('node1', name, ...flags, BUSYBOX, 'sh', '-c', script);
  return offering(app.api, 'containers', name, 'terminal');
}
const state = (name, host = 'node1') => docker(host, 'inspect', '--format', '{{.State.Status}}', name);
const processes = (name) => () => docker('node1', 'top', name);

/** The app as it is reached through nginx with these directives. */
async function behindNginx(directives) {
  const [dir, port] = [scratch(), freePort()];
  const location = `location / { proxy_pass ${app.url}; proxy_http_version 1.1; ${directives} }`;
  const http = `http { access_log off; server { listen 127.0.0.1:${port}; ${location} } }`;
  writeFileSync(join(dir, 'nginx.conf'), `daemon off; master_process off; pid nginx.pid; events {} ${http}`);
  await start('hub', 'nginx', '-e', 'stderr', '-p', dir, '-c', 'nginx.conf');
  const url = `http://127.0.0.1:${port}`;
  const api = await connect('hub', url, app.apiToken);
  await eventually(() => api.status());
  return { ...app, url, api };
}

beforeAll(async () => {
  app = await startAppWithLogin();
  await Promise.all([startProbe('node1', app, { args: ALLOW_ALL }), startProbe('node2', app)]);
});

test.concurrent('an operator logs in, follows a log, runs a command, and is asked before a stop', async () => {
  const id = await container('ticker', TICKER);
  const { page, controls } = await checkInBrowser(app, 'containers', id);
  await controls.getByRole('button', { name: 'Stop' }).click();
  await page.getByRole('dialog').getByRole('button', { name: 'Cancel' }).click();
  await controls.getByRole('button', { name: 'Stop' }).click();
  expect(await state('ticker')).toBe('running');
  await page.getByRole('dialog').getByRole('button', { name: 'Stop' }).click();
  await controls.getByText('Stopped.').waitFor();
  expect(await state('ticker')).toBe('exited');

  const { entries } = await app.api.get('/api/v1/audit');
  const deeds = entries.filter(({ node }) => node?.id === id).map((it) => `${it.user} ${it.action}: ${it.result}`);
  for (const deed of ['logs: opened', 'terminal in ticker: opened', 'stop: stopped']) {
    expect(deeds).toContain(`operator@example.test ${deed}`);
  }
  expect(deeds.filter((deed) => deed.includes('stop:'))).toHaveLength(1);
});

test.concurrent('a log has a tail, a search and a previous run, and is followed across rotation', async () => {
  const script = 'trap exit TERM; echo >>/runs; echo "Run $(wc -l </runs)"; while :; do sleep 1; done';
  const id = await container('writer', script, '--log-opt', 'max-size=8k', '--log-opt', 'max-file=20');
  await eventually(async () => expect(await readLog(app.api, id)).toEqual(['Run 1']));
  const log = await followLog(app.api, id, { follow: true });
  const all = ['Run 1'];
  // A file takes about 110 of these, so each batch brings one rotation at most.
  while (all.length < 300) {
    await docker('node1', 'exec', 'writer', 'sh', '-c', `seq ${all.length} ${all.length + 74} >/proc/1/fd/1`);
    all.push(...Array.from({ length: 75 }, (_, index) => `${all.length + index}`));
    await eventually(() => expect(log.texts).toEqual(all));
  }

  await docker('node1', 'restart', 'writer');
  expect(await log.ended).toEqual({ type: 'end', reason: 'the container has stopped' });
  await eventually(async () => expect(await readLog(app.api, id, { tail: 3 })).toEqual([...all.slice(-2), 'Run 2']));
  expect(await readLog(app.api, id, { search: 'run' })).toEqual(['Run 1', 'Run 2']);
  await eventually(async () => {
    expect(await cli(app, 'logs', 'container/writer', '-p', '--search', 'run')).toMatchObject({ stdout: 'Run 1\n' });
  });
  expect((await app.api.request(`/api/v1/nodes/${id}/logs?tail=10001`)).status).toBe(400);
});

test.concurrent('a line that Docker cuts into parts comes whole', async () => {
  const id = await container('verbose', 'printf "%040000d\\n" 0; sleep 999');
  await eventually(async () => expect(await readLog(app.api, id)).toEqual(['0'.repeat(40_000)]));
});

test.concurrent('a terminal resizes, gives its exit code, and takes its processes with it', async () => {
  await checkTerminal(app, await container('shells'), processes('shells'));
  const ran = await cli(app, 'exec', 'container/shells', '--', 'sh', '-c', 'echo "$0"; exit 5', 'a b; $c');
  expect(ran).toMatchObject({ code: 5, stdout: expect.stringContaining('a b; $c') });
  const piped = await cli(app, 'exec', 'container/shells', { input: 'echo $((6 * 7))\n' });
  expect(piped).toMatchObject({ code: 0, stdout: expect.stringContaining('42') });
});

test.concurrent("a terminal's processes end when the app dies, and when the probe stops or dies", async () => {
  await container('orphans');
  const own = await startApp();
  const launch = () => startProbe('node1', own, { args: ['--allow-exec', '--ebpf', 'off'] });
  let probe = await launch();
  const endings = [
    () => own.restart('SIGKILL'),
    () => probe.stop().then(async () => (probe = await launch())),
    () => probe.stop('SIGKILL').then(launch),
  ];
  for (const end of endings) {
    const terminal = await openTerminal(own, await offering(own.api, 'containers', 'orphans', 'terminal'));
    terminal.type('sleep 7003');
    await eventually(async () => expect(await processes('orphans')()).toContain('sleep 7003'));
    await end();
    await eventually(async () => expect(await processes('orphans')()).not.toContain('sleep 7003'));
    await eventually(() => terminal.socket.readyState === terminal.socket.CLOSED);
  }
});

test.concurrent('the CLI pauses, unpauses, restarts, stops and starts a container, but only with --yes', async () => {
  await container('cycled');
  const unasked = await cli(app, 'control', 'container/cycled', 'stop');
  expect(unasked).toMatchObject({ code: 2, stderr: expect.stringContaining('--yes') });
  const startedAt = () => docker('node1', 'inspect', '--format', '{{.State.StartedAt}}', 'cycled');
  const steps = { pause: 'paused', unpause: 'running', restart: 'running', stop: 'exited', start: 'running' };
  for (const [verb, after] of Object.entries(steps)) {
    const before = await startedAt();
    await eventually(async () => {
      expect(await cli(app, 'control', 'container/cycled', verb, '--yes')).toMatchObject({ code: 0, stderr: '' });
    });
    expect([await state('cycled'), (await startedAt()) !== before]).toEqual([after, verb.endsWith('start')]);
  }
});

test.concurrent('a probe without the flags offers nothing, and nothing is done', async () => {
  await runContainer('node2', 'guarded', BUSYBOX);
  const { id } = await eventually(async () => theNode(await app.api.view('containers', { hide: 'stopped' }), 'guarded'));
  const { controls } = await app.api.node(id);
  expect(controls.offered).toEqual([]);
  expect(controls.withheld).toContainEqual({ control: 'logs', reason: expect.stringContaining('--allow-logs') });
  expect(await act(app.api, id, { control: 'stop' })).toMatchObject({ status: 403 });
  expect(await cli(app, 'exec', id)).toMatchObject({ code: 1, stderr: expect.stringContaining('--allow-exec') });
  expect(await state('guarded', 'node2')).toBe('running');
});

test.concurrent('an idle terminal and an idle log outlast a proxy that closes idle connections', async () => {
  const id = await container('idler');
  const upgrades = 'proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;';
  const proxied = await behindNginx(`${upgrades} proxy_read_timeout 12s;`);
  const [terminal, log] = [await openTerminal(proxied, id), await followLog(proxied.api, id, { follow: true })];
  // Longer than the proxy's patience, and than Heddle's own with a silent peer.
  await sleep(35_000);
  await terminal.run('echo $((6 * 7))th | tee /proc/1/fd/1', '42th');
  await eventually(() => expect(log.texts).toContain('42th'));
});

test.concurrent('behind a proxy that strips upgrades, logs work and a terminal says why it cannot', async () => {
  await container('stripped', 'echo hello; sleep 999');
  const proxied = await behindNginx('');
  await eventually(async () => expect((await cli(proxied, 'logs', 'container/stripped')).stdout).toBe('hello\n'));
  const refused = await cli(proxied, 'exec', 'container/stripped');
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('a proxy on the way must pass the Upgrade') });
});
