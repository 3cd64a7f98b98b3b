// Runs a given binary of Weave Scope in lab hosts, and reads its API.

import { once } from 'node:events';
import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { address, eventually, freePort, onCleanup, type Process, reach, start } from '../../tests/harness/index.ts';

export interface ScopeNode {
  label: string;
  pseudo?: boolean;
  /** The IDs of the servers that it calls. */
  adjacency?: string[];
}

export interface ScopeApp {
  process: Process;
  port: number;
  /** Gives the reply's body as it was sent, which is gzipped where Scope will. */
  call(path: string, upload?: { body: Uint8Array; headers: OutgoingHttpHeaders }): Promise<Buffer>;
}

/** Scope then calls nothing outside: neither its version check nor Weave Net. */
const startAlone = (host: string, binary: string, ...args: string[]) =>
  start(host, binary, '--weave=false', ...args, { env: { CHECKPOINT_DISABLE: '1' } });

export async function startScopeApp(binary: string): Promise<ScopeApp> {
  const port = freePort();
  const process = await startAlone('hub', binary, '--mode=app', `--app.http.address=:${port}`);
  const socketPath = await reach('hub', `127.0.0.1:${port}`);
  const agent = new Agent({ keepAlive: true });
  onCleanup(() => agent.destroy());
  const call: ScopeApp['call'] = async (path, upload) => {
    const headers = { 'accept-encoding': 'gzip', ...upload?.headers };
    const sent = request({ socketPath, path, agent, headers, method: upload ? 'POST' : 'GET' }).end(upload?.body);
    const [reply] = (await once(sent, 'response')) as [IncomingMessage];
    const body = await buffer(reply);
    if (reply.statusCode !== 200) throw new Error(`Scope answered ${path} with ${reply.statusCode}: ${unzipped(body)}`);
    return body;
  };
  await eventually(() => call('/api'), { interval: 100 });
  return { process, port, call };
}

export function startScopeProbe(binary: string, host: string, app: ScopeApp, withDocker: boolean): Promise<Process> {
  return startAlone(host, binary, '--mode=probe', `--probe.docker=${withDocker}`, `${address('hub')}:${app.port}`);
}

const unzipped = (body: Buffer) => (body[0] === 0x1f ? gunzipSync(body) : body).toString();

/** The nodes of a reply to `/api/topology/NAME`. */
export function scopeNodes(body: Buffer): ScopeNode[] {
  return Object.values((JSON.parse(unzipped(body)) as { nodes: Record<string, ScopeNode> }).nodes);
}

/** The processes that Scope draws with an edge to a server. */
export async function scopeClients(app: ScopeApp): Promise<ScopeNode[]> {
  return scopeNodes(await app.call('/api/topology/processes')).filter((node) => !node.pseudo && node.adjacency?.length);
}
