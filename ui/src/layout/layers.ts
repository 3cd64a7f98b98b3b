// Ways to set connected blocks in layers, callers to the left of their callees.

import { Graph, layout as runDagre } from '@dagrejs/dagre';

import { append, greatest, groupBy, sum } from '../collections';
import { boundsOf, clamp, type Point } from '../geometry';
import { ASPECT, blockOf, inRows, mostCompact, type Block, type Part } from './block';
import { LAYER_GAP, routeKey, type Link } from './model';

const LANE = 8;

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

  const slots = placed.map(({ block, label: { x, y } }) => ({ block, x, y, h: block.h + gap }));
  const widths = new Map<number, number>();
  for (const { block, x } of slots) widths.set(Math.round(x), Math.max(block.w, widths.get(Math.round(x)) ?? 0));
  const lanes = routed.map(({ link, label: { points } }) => ({
    key: routeKey(...link),
    heading: Math.sign((points.at(-1)?.x ?? 0) - (points[0]?.x ?? 0)),
    stops: points
      .slice(1, -1)
      .filter(({ x }) => widths.has(Math.round(x)))
      .map(({ x, y }) => ({ x, y, h: LANE })),
  }));
  squeeze([...slots, ...lanes.flatMap(({ stops }) => stops)]);

  const parts = slots.map(({ block, x, y }) => ({ block, x: x - block.w / 2, y: y - block.h / 2 }));
  const bounds = boundsOf([
    ...parts.map((part) => ({ ...part.block, ...part })),
    ...lanes.flatMap(({ stops }) => stops),
  ]);
  const moved = <T extends Point>(point: T) => ({ ...point, x: point.x - bounds.x, y: point.y - bounds.y });
  const routes = lanes.map(({ key, heading, stops }): [string, Point[]] => [
    key,
    stops.flatMap(({ x, y }) =>
      [-heading, heading].map((side) => moved({ x: x + (side * (widths.get(Math.round(x)) ?? 0)) / 2, y })),
    ),
  ]);
  return { id: '', w: bounds.w, h: bounds.h, parts: parts.map(moved), routes: new Map(routes) };
}

/** Dagre spends height on straight lines. This pulls each layer to the middle, in order and without overlap. */
function squeeze(slots: (Point & { h: number })[]): void {
  const layers = [...groupBy(slots, ({ x }) => Math.round(x)).values()];
  const span = boundsOf(slots.map(({ x, y }) => ({ x, y })));
  const tallest = greatest(layers, (layer) => sum(layer, ({ h }) => h));
  const height = Math.max(tallest, Math.min(span.w / ASPECT, 2 * tallest));
  if (span.h <= height) return;
  for (const layer of layers) {
    // Slots that would overlap become one run, placed where its members on average want to be.
    const runs: { slots: typeof slots; h: number; top: number }[] = [];
    for (const slot of layer.sort((a, b) => a.y - b.y)) {
      const within = (top: number, h: number) => clamp(top, 0, height - h);
      let run = { slots: [slot], h: slot.h, top: within(((slot.y - span.y) / span.h) * height - slot.h / 2, slot.h) };
      for (let above = runs.at(-1); above && above.top + above.h > run.top; above = runs.at(-1)) {
        runs.pop();
        const h = above.h + run.h;
        const top = (above.top * above.h + (run.top - above.h) * run.h) / h;
        run = { slots: [...above.slots, ...run.slots], h, top: within(top, h) };
      }
      runs.push(run);
    }
    for (const run of runs) {
      for (const slot of run.slots) {
        slot.y = run.top + slot.h / 2;
        run.top += slot.h;
      }
    }
  }
}

/** Nearly linear in time. A tall layer is wrapped into several columns, and edges get no lanes. */
export function wrappedLayers(blocks: Block[], links: Link[], gap: number): Block {
  const layers = layersOf(blocks, links);
  return atBestHeight(blocks, gap, (limit) => sideBySide(layers.flatMap((layer) => wrapped(layer, limit, gap))));
}

/** For large boxes, which strict layers would leave far apart: a callee lies right of its caller, or below it. */
export function flowingColumns(blocks: Block[], links: Link[], gap: number): Block {
  const ordered = layersOf(blocks, links).flat();
  return atBestHeight(blocks, gap, (limit) => {
    const columns: Block[][] = [];
    for (const block of ordered) {
      const last = columns.at(-1);
      if (last && sum(last, ({ h }) => h + gap) + block.h <= limit) last.push(block);
      else columns.push([block]);
    }
    return sideBySide(columns.map((column) => inRows(column, 0, { x: 0, y: gap })));
  });
}

function layersOf(blocks: Block[], links: Link[]): Block[][] {
  const depths = depthsOf(blocks, links);
  const byDepth = groupBy(blocks, ({ id }) => depths.get(id) ?? 0);
  const layers = [...byDepth].sort(([a], [b]) => a - b).map(([, layer]) => layer);
  untangle(layers, links);
  return layers;
}

function atBestHeight(blocks: Block[], gap: number, build: (limit: number) => Block): Block {
  const ideal = Math.sqrt(sum(blocks, ({ w, h }) => (w + LAYER_GAP) * (h + gap)) / ASPECT);
  return mostCompact(build(ideal), ...[1.1, 1.2, 1.3, 1.45, 1.6, 2, 3].map((factor) => build(ideal * factor)));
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

function wrapped(layer: Block[], limit: number, gap: number): Block[] {
  const wanted = Math.ceil(sum(layer, ({ h }) => h + gap) / limit);
  const columns = Array.from({ length: Math.min(wanted, layer.length) }, () => ({ parts: [] as Part[], y: 0 }));
  for (const block of layer) {
    const shortest = columns.reduce((a, b) => (b.y < a.y ? b : a));
    shortest.parts.push({ block, x: 0, y: shortest.y });
    shortest.y += block.h + gap;
  }
  return columns.map(({ parts }) => blockOf(parts));
}

function sideBySide(columns: Block[]): Block {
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
