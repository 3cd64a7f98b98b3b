// Lays a diff over the view of its later moment.

import { useMemo } from 'react';

import type { Graph } from '../api/graph';
import { useMovingResource } from '../api/hooks';
import type { Diff, ViewName } from '../api/types';
import { useRoute } from '../state/location';
import { formatRoute } from '../state/route';

export type Change = 'added' | 'removed' | 'changed';

export const SIGNS: Record<Change, string> = { added: '+', removed: '−', changed: '~' };

/** Brings back what was removed. The app's diff knows no focus, so a `narrowed` map gets only what touches it. */
function overlay(graph: Graph, { added, removed, changed, peers }: Diff, narrowed: boolean): Graph {
  const [nodes, edges] = [new Map(graph.nodes), new Map(graph.edges)];
  const changes = new Map<string, Change>();
  const rolledOut = new Set<string>();
  for (const { node, edge, changes: fields } of changed) {
    changes.set(node?.id ?? edge?.id ?? '', 'changed');
    if (node && fields.some(({ field }) => field === 'replaced')) rolledOut.add(node.id);
  }
  for (const { id, parents } of nodes.values()) {
    if (parents.some((parent) => rolledOut.has(parent))) changes.set(id, 'changed');
  }
  for (const { id } of [...added.nodes, ...added.edges]) changes.set(id, 'added');
  for (const { id } of [...removed.nodes, ...removed.edges]) changes.set(id, 'removed');

  const lost = removed.edges.filter((edge) => !narrowed || nodes.has(edge.source) || nodes.has(edge.target));
  const ends = new Set(lost.flatMap(({ source, target }) => [source, target]));
  for (const node of removed.nodes) if (!narrowed || ends.has(node.id)) nodes.set(node.id, node);
  for (const node of peers) if (ends.has(node.id) && !nodes.has(node.id)) nodes.set(node.id, node);
  for (const edge of lost) if (nodes.has(edge.source) && nodes.has(edge.target)) edges.set(edge.id, edge);
  return { ...graph, nodes, edges, structure: { nodes, edges }, changes };
}

export function useDiff(view: ViewName | undefined, graph: Graph | undefined) {
  const { compare, at, q, namespace, within, hide, focus, problems } = useRoute();
  const path = view && compare && at ? `diff?${formatRoute({ view, q, namespace, within, hide })}` : undefined;
  const diff = useMovingResource<Diff>(path, new URLSearchParams({ from: compare, to: at }).toString(), 60_000);
  const narrowed = Boolean(focus) || problems;
  const marked = useMemo(() => graph && diff.data && overlay(graph, diff.data, narrowed), [graph, diff.data, narrowed]);
  return { diff, marked };
}
