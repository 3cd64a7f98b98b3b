// A viewer that costs the machine little: it keeps a watch's bytes, and reads them only when asked.

import { once } from 'node:events';
import { type Api, onCleanup, replay, type View, type WatchEvent } from '../../tests/harness/index.ts';
import { podFacts } from './app-truth.ts';

export interface Viewer {
  current(): Pick<View, 'nodes' | 'edges'>;
  /** For each pod that began while it watched, the milliseconds until the pod had arrived. */
  delays(): number[];
  ended(): boolean;
  close(): Promise<void>;
}

export async function watchAs(api: Api, path: string): Promise<Viewer> {
  const [began, response] = [Date.now(), await api.open(`/api/v1/views/${path}`)];
  if (response.statusCode !== 200) throw new Error(`${path} gave ${response.statusCode}`);
  const unread: { atMs: number; bytes: Buffer }[] = [];
  response.on('data', (bytes: Buffer) => unread.push({ atMs: Date.now(), bytes })).on('error', () => {});
  await once(response, 'data');

  const events: { atMs: number; event: WatchEvent }[] = [];
  let rest = '';
  const read = () => {
    for (const { atMs, bytes } of unread.splice(0)) {
      const lines = bytes.toString('latin1').split('\n');
      lines[0] = rest + (lines[0] ?? '');
      rest = lines.pop() ?? '';
      for (const line of lines.filter((it) => it.startsWith('data:'))) {
        events.push({ atMs, event: JSON.parse(line.slice('data:'.length)) as WatchEvent });
      }
    }
    return events;
  };
  const delays = () => {
    const first = new Map<string, number>();
    for (const { atMs, event } of read()) {
      for (const node of event.nodes.filter((it) => !first.has(it.id) && podFacts(it).bornMs > began)) {
        first.set(node.id, atMs - podFacts(node).bornMs);
      }
    }
    return [...first.values()];
  };
  return {
    current: () => replay(read().map(({ event }) => event)),
    delays,
    ended: () => response.destroyed,
    close: onCleanup(() => response.destroy()),
  };
}
