// Apps that share their tokens, as replicas must.

import {
  type App,
  connect,
  eventually,
  type Extras,
  freePort,
  heddle,
  on,
  onCleanup,
  scratch,
  start,
} from '../harness/index.ts';
import type { Nats } from './servers.ts';

export const TOKENS = { probeToken: 'the-probe-token-of-all', apiToken: 'the-api-token-of-all' };

export interface Replica extends App {
  name: string;
  /** Starts it on an empty disk, as a new pod would be, and does not wait for it. */
  launch(): Promise<void>;
  ready(): Promise<void>;
  /** Drops all that it sends to NATS, and so soon stalls what comes back. Returns a function that mends this. */
  partition(): Promise<() => Promise<void>>;
  writesHistory(): boolean;
}

/** Does not wait until it is ready. Without `nats` it is an app on its own. */
export async function launchReplica(name: string, nats?: Nats, { args = [], env }: Extras = {}): Promise<Replica> {
  const port = freePort();
  const ip = `127.1.${port >> 8}.${port & 255}`;
  const url = `http://10.77.0.1:${port}`;
  const argv = [heddle(), 'app', '--listen', `[::]:${port}`, '--replica-name', name, ...args];
  argv.push('--probe-token', TOKENS.probeToken, '--api-token', TOKENS.apiToken);
  if (nats) argv.push('--nats', nats.urls(ip));
  const disk = () => (args.includes('--history-url') ? ['--data-dir', scratch()] : []);
  const launch = () => start('hub', ...argv, ...disk(), { env });
  const route = (verb: string) => on('hub', 'ip', 'route', verb, 'blackhole', ip, 'table', 'local');
  const replica: Replica = {
    ...TOKENS,
    name,
    port,
    url,
    api: await connect('hub', url, TOKENS.apiToken),
    process: await launch(),
    launch: async () => void (replica.process = await launch()),
    async ready() {
      const { api, process } = replica;
      await eventually(async () => !process.running() || (await api.request('/readyz')).status === 200);
      if (!process.running()) throw new Error(`${name} exited with ${await process.exited}:\n${process.log()}`);
    },
    async restart(signal) {
      await replica.process.stop(signal);
      await replica.launch();
      await replica.ready();
    },
    async partition() {
      await route('add');
      return onCleanup(() => route('del'));
    },
    writesHistory: () => replica.process.log().match(/replica (no longer )?writes history/g)?.at(-1) === 'replica writes history',
  };
  return replica;
}

export async function startReplica(name: string, nats?: Nats, extras?: Extras): Promise<Replica> {
  const replica = await launchReplica(name, nats, extras);
  await replica.ready();
  return replica;
}
