// The known truth of tests/lab/shop.yaml.

import { nodes } from './lab.ts';
import type { Node, View } from './schema.ts';
import { edgeLines } from './views.ts';

/** A pod's name without its random part, and its node: `api@node2`. Other kinds of node get none. */
export function podLabel({ kind, name, pod }: Node): string | undefined {
  return kind === 'pod' ? `${name.replace(/(-\w{6,10})?-\w{5}$/, '')}@${pod?.node}` : undefined;
}

/** The edges between pods, as `shopEdges` spells them. */
export function podEdges(view: Pick<View, 'nodes' | 'edges'>): string[] {
  return edgeLines(view, podLabel);
}

export function shopEdges(hosts = nodes()): string[] {
  return [
    'web@node1 -> node-agent@node2:9100',
    ...hosts.map((host) => `web@node1 -> api@${host}:8080 via shop/api`),
    ...hosts.map((host) => `api@${host} -> db-0@node2:5432 via shop/db`),
  ].sort();
}
