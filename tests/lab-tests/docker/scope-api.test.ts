// Scripts as Scope's users wrote them: curl and jq.

import { once } from 'node:events';
import { beforeAll, describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { type App, BUSYBOX, docker, eventually, heddle, named, on, runContainer, sh, startApp, startProbes, tryOn } from '../../harness/index.ts';

let app: App;
let shelf: string;

const ask = (path, filter) =>
  sh('hub', 'curl -sS --fail-with-body --oauth2-bearer "$TOKEN" "$URL" | jq -r "$FILTER"', {
    env: { TOKEN: app.apiToken, URL: app.url + path, FILTER: filter },
  });

beforeAll(async () => {
  app = await startApp();
  const serve = [BUSYBOX, 'httpd', '-f', '-h', '/www'];
  [shelf] = await Promise.all([
    runContainer('node1', 'shelf', '--label=com.example.role=store', ...serve),
    runContainer('node2', 'attic', '--label=com.example.role=spare', ...serve),
    startProbes(app),
  ]);
  await runContainer('node1', 'reader', '--link=shelf', BUSYBOX, 'sh', '-c', 'while :; do wget -qO- shelf; sleep 1; done');
  await eventually(async () => (await app.api.view('containers', { q: 'reader OR shelf' })).edges.length > 0);
  await eventually(async () => named(await app.api.view('containers'), 'attic').length > 0);
});

describe.concurrent("Scope's API", () => {
  test('finds containers by label, and edges by adjacency', async () => {
    const labelled = '.nodes[] | select(any(.tables[]?.rows[].entries; .label == "com.example.role" and .value == "store"))';
    expect(await ask('/api/topology/containers', `${labelled} | .label + " " + .id`)).toBe(`shelf ${shelf};<container>`);
    const edges = '.nodes as $all | $all[] | "\\(.label) -> \\($all[.adjacency[]?].label)"';
    expect(await ask('/api/topology/containers?system=application', edges)).toBe('reader -> shelf');
    expect((await ask('/api/topology/processes-by-name', edges)).split('\n')).toContain('wget -> httpd');
  });

  test("opens a container by Docker's ID, with its connections and figures", async () => {
    const path = `/api/topology/containers/${encodeURIComponent(`${shelf};<container>`)}`;
    const inbound = '.node.connections[] | select(.id == "incoming-connections").connections[]';
    expect(await ask(path, `${inbound} | .label + ":" + (.metadata[] | select(.id == "port").value)`)).toBe('reader:80');
    const command = '.node.metadata[] | select(.id == "docker_container_command").value';
    expect(await ask(path, command)).toBe('httpd -f -h /www');
    expect(await ask(`${path}?hideCommandLineArguments=true`, command)).toBe('httpd');
    const memory = '.node.metrics[] | select(.id == "docker_memory_usage") | .value > 0 and .samples[0].value > 0';
    await eventually(async () => expect(await ask(path, memory)).toBe('true'));
  });

  test('lists the app, its probes and its topologies, and keeps apart hosts of one name', async () => {
    expect(`heddle ${await ask('/api', '.version')}`).toBe(await on('hub', heddle(), '--version'));
    expect(await ask('/api/probes', '.[].hostname')).toBe('localhost.localdomain\nlocalhost.localdomain');
    expect(await ask('/api/probes?sparse', '.')).toBe('true');
    expect(await ask('/api/topology', '.[] | select(.name == "Hosts").stats.nonpseudo_node_count')).toBe('2');
    expect(await ask('/api/topology/hosts', '[.nodes[] | select(.pseudo | not).id] | unique | length')).toBe('2');
    expect(await ask('/api/topology/weave', '.detail')).toMatch(/no topology "weave"; it serves containers/);
    const stranger = await tryOn('hub', 'curl', '-s', '-o/dev/null', '-w%{http_code}', `${app.url}/api/topology/hosts`);
    expect(stranger.stdout).toBe('401');
  });

  test("takes Scope's search terms", async () => {
    const found = async (q) => (await app.api.view('containers', { q })).nodes.map((node) => node.name).join(' ');
    expect(await found('role: store|spare')).toBe('attic shelf');
    expect(await found('command: w(get|ho)')).toBe('reader');
    expect(await found(`id: ${shelf.slice(0, 12)}`)).toBe('shelf');
    await eventually(async () => expect(await found('shelf memory < 500mb')).toBe('shelf'));
  });

  test('sends a topology and then its changes over a WebSocket', async () => {
    const headers = { authorization: `Bearer ${app.apiToken}` };
    const socket = new WebSocket(`ws+unix:${app.api.socketPath}:/api/topology/containers/ws?t=200ms`, { headers });
    const frames = [];
    socket.on('message', (data) => frames.push(JSON.parse(String(data))));
    await once(socket, 'message');
    expect(frames[0]).toMatchObject({ reset: true, update: null, remove: null });
    expect(frames[0].add.map((node) => node.label)).toContain('shelf');

    const id = `${await runContainer('node2', 'visitor', BUSYBOX)};<container>`;
    await eventually(() => frames.some((frame) => frame.add?.some((node) => node.id === id)));
    await docker('node2', 'kill', 'visitor');
    await eventually(() => frames.some((frame) => frame.remove?.includes(id)));
    expect(await ask('/api/topology/containers?stopped=stopped', '.nodes[].label')).toContain('visitor');
    socket.close();
  });
});
