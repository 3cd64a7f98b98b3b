// Reads the stream of a view's changes.

import type { IncomingMessage } from 'node:http';
import { StringDecoder } from 'node:string_decoder';
import { onCleanup } from './cleanup.ts';
import type { Edge, Node, View, WatchEvent } from './schema.ts';

export interface Watch {
  /** Every event that has been parsed. */
  events: WatchEvent[];
  /** Every event so far, with the time by the wall clock at which its last byte came. */
  arrivals(): { atMs: number; event: WatchEvent }[];
  /** The view that they add up to. */
  current(): Pick<View, 'nodes' | 'edges'>;
  ended(): boolean;
  close(): Promise<void>;
}

/** A `lazy` watch parses only for `arrivals` and `current`, so that it takes no CPU from what is being measured. */
export async function follow(response: IncomingMessage, lazy: boolean): Promise<Watch> {
  const close = onCleanup(() => response.destroy());
  const unread: { atMs: number; bytes: Buffer }[] = [];
  const parsed: ReturnType<Watch['arrivals']> = [];
  const events: WatchEvent[] = [];
  const decoder = new StringDecoder();
  let rest = '';
  const arrivals = () => {
    for (const { atMs, bytes } of unread.splice(0)) {
      const lines = decoder.write(bytes).split('\n');
      lines[0] = rest + (lines[0] ?? '');
      rest = lines.pop() ?? '';
      for (const line of lines.filter((it) => it.startsWith('data:'))) {
        const event = JSON.parse(line.slice('data:'.length)) as WatchEvent;
        events.push(event);
        parsed.push({ atMs, event });
      }
    }
    return parsed;
  };
  await new Promise<void>((resolve, reject) => {
    response.on('error', reject).on('close', () => reject(new Error('the watch ended before its snapshot')));
    response.on('data', (bytes: Buffer) => {
      unread.push({ atMs: Date.now(), bytes });
      if (lazy || arrivals().length > 0) resolve();
    });
  });
  const current = () => replay(arrivals().map(({ event }) => event));
  return { events, arrivals, current, ended: () => response.destroyed, close };
}

function replay(events: WatchEvent[]): Pick<View, 'nodes' | 'edges'> {
  const nodes = new Map<string, Node>();
  const edges = new Map<string, Edge>();
  for (const event of events) {
    if (event.type === 'snapshot') {
      nodes.clear();
      edges.clear();
    } else {
      for (const id of event.removed_nodes) nodes.delete(id);
      for (const id of event.removed_edges) edges.delete(id);
      for (const { id, metrics } of event.metrics) {
        const node = nodes.get(id);
        if (node) nodes.set(id, { ...node, metrics });
      }
    }
    for (const node of event.nodes) nodes.set(node.id, node);
    for (const edge of event.edges) edges.set(edge.id, edge);
  }
  return { nodes: [...nodes.values()], edges: [...edges.values()] };
}
