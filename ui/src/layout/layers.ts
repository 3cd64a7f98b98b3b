// Two ways to set connected blocks in layers, callers to the left of their callees.

import { Graph, layout as runDagre } from '@dagrejs/dagre';

import { append, greatest, groupBy, sum } from '../collections';
import { boundsOf, type Point } from '../geometry';
import { ASPECT, blockOf, mostCompact, type Block, type Part } from './block';
import { LAYER_GAP, routeKey, type Link } from './model';

/** Few crossings, and a lane for each long edge. Its time grows steeply with the number of links. */
export function routedLayers(blocks: Block[], links: Link[], gap: number): Block {
  const graph = new Graph();
  graph.setGraph({ rankdir: 'LR', ranksep: LAYER_GAP, nodesep: gap, edgesep: 10 });
  // Numbers as names, because dagre keeps them as keys of plain objects.
  const names = new Map(blocks.map(({ id }, index) => [id, String(index)]));
  const nameOf = (id: string) => names.get(id) ?? '';
  const placed = blocks.map((block) => ({ block, label: { width: block.w, height: block.h, x: 0, y: 0 } }));
  const routed = links.map((link) => ({ link, label: { points: [] as Point[] } }));
  for (const { block, label } of placed) graph.setNode(nameOf(block.id), label);
  for (const { link, label } of routed) graph.setEdge(nameOf(link[0]), nameOf(link[1]), label);
  runDagre(graph);

  const layers = groupBy(placed, ({ label }) => Math.round(label.x));
  const lanes = routed.map(({ link, label: { points } }) => {
    const forward = (points.at(-1)?.x ?? 0) > (points[0]?.x ?? 0);
    const lane = points.slice(1, -1).flatMap(({ x, y }) => {
      const half = (greatest(layers.get(Math.round(x)) ?? [], ({ block }) => block.w) / 2) * (forward ? 1 : -1);
      return half === 0 ? [] : [x - half, x + half].map((end) => ({ x: end, y }));
    });
    return { key: routeKey(...link), lane };
  });

  const parts = placed.map(({ block, label }) => ({ block, x: label.x - block.w / 2, y: label.y - block.h / 2 }));
  const bounds = boundsOf([...parts.map((part) => ({ ...part.block, ...part })), ...lanes.flatMap(({ lane }) => lane)]);
  const moved = <T extends Point>(point: T) => ({ ...point, x: point.x - bounds.x, y: point.y - bounds.y });
  const routes = new Map(lanes.filter(({ lane }) => lane.length > 0).map(({ key, lane }) => [key, lane.map(moved)]));
  return { id: '', w: bounds.w, h: bounds.h, parts: parts.map(moved), routes };
}

/** Nearly linear in time. A tall layer is wrapped into several columns, and edges get no lanes. */
export function wrappedLayers(blocks: Block[], links: Link[], gap: number): Block {
  const depths = depthsOf(blocks, links);
  const byDepth = groupBy(blocks, ({ id }) => depths.get(id) ?? 0);
  const layers = [...byDepth].sort(([a], [b]) => a - b).map(([, layer]) => layer);
  untangle(layers, links);
  const ideal = Math.sqrt(sum(blocks, ({ w, h }) => (w + LAYER_GAP) * (h + gap)) / ASPECT);
  const wrapped = (factor: number) => inColumns(layers, ideal * factor, gap);
  return mostCompact(wrapped(1), ...[1.1, 1.25, 1.4, 1.6, 2, 3].map(wrapped));
}

/** The longest chain of callers before each block, leaving out the links that close a cycle. */
function depthsOf(blocks: Block[], links: Link[]): Map<string, number> {
  const callees = new Map<string, string[]>();
  const surplus = new Map<string, number>();
  for (const [source, target] of links) {
    append(callees, source, target);
    surplus.set(source, (surplus.get(source) ?? 0) + 1);
    surplus.set(target, (surplus.get(target) ?? 0) - 1);
  }
  const finished: string[] = [];
  const seen = new Set<string>();
  const pending = blocks
    .map(({ id }) => ({ id, entered: false }))
    .sort((a, b) => (surplus.get(a.id) ?? 0) - (surplus.get(b.id) ?? 0));
  for (let step = pending.pop(); step; step = pending.pop()) {
    if (step.entered) finished.push(step.id);
    if (seen.has(step.id)) continue;
    seen.add(step.id);
    pending.push({ id: step.id, entered: true });
    for (const id of callees.get(step.id) ?? []) pending.push({ id, entered: false });
  }
  const depths = new Map<string, number>();
  const settled = new Set<string>();
  for (const id of finished.reverse()) {
    settled.add(id);
    for (const callee of callees.get(id) ?? []) {
      if (!settled.has(callee)) depths.set(callee, Math.max(depths.get(callee) ?? 0, (depths.get(id) ?? 0) + 1));
    }
  }
  return depths;
}

/** Sorts each layer by the mean height of its blocks' peers, which undoes most crossings. */
function untangle(layers: Block[][], links: Link[]): void {
  const peers = new Map<string, string[]>();
  for (const [source, target] of links) {
    append(peers, source, target);
    append(peers, target, source);
  }
  const heights = new Map<string, number>();
  const heightOf = (id: string) => heights.get(id) ?? 0;
  const record = (layer: Block[]) => layer.forEach(({ id }, index) => heights.set(id, (index + 0.5) / layer.length));
  layers.forEach(record);
  for (let sweep = 0; sweep < 6; sweep++) {
    for (const layer of sweep % 2 ? layers : layers.toReversed()) {
      for (const { id } of layer) {
        const around = peers.get(id) ?? [id];
        heights.set(id, sum(around, heightOf) / around.length);
      }
      record(layer.sort((a, b) => heightOf(a.id) - heightOf(b.id)));
    }
  }
}

function inColumns(layers: Block[][], limit: number, gap: number): Block {
  const columns = layers.flatMap((layer) => {
    const wanted = Math.ceil(sum(layer, ({ h }) => h + gap) / limit);
    const split = Array.from({ length: Math.min(wanted, layer.length) }, () => ({ parts: [] as Part[], y: 0 }));
    for (const block of layer) {
      const shortest = split.reduce((a, b) => (b.y < a.y ? b : a));
      shortest.parts.push({ block, x: 0, y: shortest.y });
      shortest.y += block.h + gap;
    }
    return split.map(({ parts }) => blockOf(parts));
  });
  const height = greatest(columns, ({ h }) => h);
  let x = 0;
  return blockOf(
    columns.map((block) => {
      const part = { block, x, y: (height - block.h) / 2 };
      x += block.w + LAYER_GAP;
      return part;
    }),
  );
}
