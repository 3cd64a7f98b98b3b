// Lab addresses exist only inside the lab. Unix sockets in its folder carry traffic across that border.

import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import type { Server, Socket } from 'node:net';
import { join } from 'node:path';
import { onCleanup } from './cleanup.ts';
import { eventually } from './eventually.ts';
import { address, labPath, on, scratch } from './lab.ts';
import { start } from './process.ts';

/** A port that no test has yet used in this lab, below the NodePort and ephemeral ranges. */
export function freePort(): number {
  const counter = labPath('last-port');
  const port = existsSync(counter) ? Number(readFileSync(counter, 'utf8')) + 1 : 24000;
  writeFileSync(counter, String(port));
  return port;
}

/** The path of a Unix socket whose connections `host` passes on to `target`, such as `10.77.0.1:4040`.
 * `state` is the folder of the host's lab, if that is not the current one. */
export async function reach(host: string, target: string, state?: string): Promise<string> {
  const path = join(scratch(), 'in');
  // Unlike TCP, a Unix socket with a full queue fails a connect at once, so the queue must hold a test's whole burst.
  const relay = await start(host, 'socat', `UNIX-LISTEN:${path},fork,backlog=4096`, `TCP:${target},nodelay`, { state });
  // The file appears a moment before the socket listens, which the kernel shows with this flag.
  const listens = (line: string) => line.endsWith(path) && line.includes(' 00010000 ');
  await eventually(() => readFileSync(`/proc/${relay.machinePid}/net/unix`, 'utf8').split('\n').some(listens), { interval: 20 });
  return path;
}

export interface Exposed {
  port: number;
  /** `IP:PORT`, for use inside the lab. */
  address: string;
  /** Where the server really listens. Hosts see this path too, so it can stand in for a runtime's socket. */
  socketPath: string;
  close(): Promise<void>;
}

/** Makes a server of the test's (net, tls, http or https; not yet listening) answer on every address of a host. */
export async function expose(host: string, server: Server, port = freePort()): Promise<Exposed> {
  const socketPath = join(scratch(), 'out');
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  await once(server.listen(socketPath), 'listening');
  const relay = await start(
    host,
    'socat',
    `TCP6-LISTEN:${port},fork,reuseaddr,backlog=128,nodelay`,
    `UNIX-CONNECT:${socketPath}`,
  );
  const close = onCleanup(async () => {
    await relay.stop();
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await eventually(async () => (await on(host, 'ss', '-Hltn', `sport = :${port}`)) !== '', { interval: 50 });
  return { port, address: `${address(host)}:${port}`, socketPath, close };
}
