import { hierarchy, treemap, treemapSquarify } from 'd3-hierarchy';

import type { Node } from '../api/types';
import { sum } from '../collections';
import type { Metric } from '../format';
import type { Box, Size } from '../geometry';

export interface Tile extends Box {
  value: number;
  /** Absent for what the host uses outside the containers shown. */
  node?: Node;
}

export interface Filling {
  tiles: Tile[];
  used: number;
  capacity?: number;
  /** The share of the area that is in use. */
  share: number;
}

/** Fills an area from the left with a host's containers, each in proportion to what it uses. */
export function fillHost(host: Node, containers: Node[], metric: Metric, area: Size, toCapacity: boolean): Filling {
  const items: Pick<Tile, 'node' | 'value'>[] = containers
    .map((node) => ({ node, value: node.metrics[metric] ?? 0 }))
    .filter(({ value }) => value > 0)
    // By limit and then ID, so that tiles keep their order as usage moves.
    .sort(
      (a, b) =>
        (b.node.metrics[`${metric}_limit`] ?? 0) - (a.node.metrics[`${metric}_limit`] ?? 0) ||
        (a.node.id < b.node.id ? -1 : 1),
    );
  const contained = sum(items, ({ value }) => value);
  const used = Math.max(host.metrics[metric] ?? 0, contained);
  if (used > contained) items.push({ value: used - contained });
  const capacity = host.metrics[`${metric}_limit`];
  const share = toCapacity && capacity ? Math.min(used / capacity, 1) : 1;

  type Datum = (typeof items)[number] & { children?: typeof items };
  const root = hierarchy<Datum>({ value: 0, children: items }).sum(({ value }) => value);
  const laid = treemap<Datum>()
    .tile(treemapSquarify.ratio(1.2))
    .size([area.w * share, area.h])(root);
  const tiles = (laid.children ?? []).map(({ data, x0, y0, x1, y1 }) => ({
    ...data,
    x: x0,
    y: y0,
    w: x1 - x0,
    h: y1 - y0,
  }));
  return { tiles, used, capacity, share };
}
