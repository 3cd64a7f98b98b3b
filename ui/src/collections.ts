import RBush, { type BBox } from 'rbush';

import type { Box } from './geometry';

export function groupBy<T, K>(items: Iterable<T>, keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items) append(groups, keyOf(item), item);
  return groups;
}

export function append<K, T>(lists: Map<K, T[]>, key: K, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

export function sum<T>(items: Iterable<T>, valueOf: (item: T) => number): number {
  let total = 0;
  for (const item of items) total += valueOf(item);
  return total;
}

export function greatest<T>(items: Iterable<T>, valueOf: (item: T) => number): number {
  let most = 0;
  for (const item of items) most = Math.max(most, valueOf(item));
  return most;
}

const extent = ({ x, y, w, h }: Box): BBox => ({ minX: x, minY: y, maxX: x + w, maxY: y + h });

/** Which parts of a plane are taken. */
export class Occupancy {
  readonly #tree = new RBush<BBox>();

  constructor(boxes: Iterable<Box> = []) {
    this.#tree.load(Array.from(boxes, extent));
  }

  isFree(box: Box): boolean {
    return !this.#tree.collides(extent(box));
  }

  take(box: Box): void {
    this.#tree.insert(extent(box));
  }

  /** Takes the box if it is free, and tells whether it was. */
  claim(box: Box): boolean {
    const free = this.isFree(box);
    if (free) this.take(box);
    return free;
  }
}
