// Fits a changed graph into the layout on screen, so that people keep their bearings.

import { append, groupBy, sum } from '../collections';
import { boundsOf, centre, grown, overlaps, type Box, type Point, type Size } from '../geometry';
import { Occupancy } from '../occupancy';
import { freshLayout, inOrder } from './fresh';
import { CARD, LAYER_GAP, PITCH, SHELF, ZONE_HEADER, ZONE_PADDING, sizeOf, stackOf, zoneAround, zoneOf } from './model';
import type { Card, Layout, LayoutNode, LayoutRequest } from './model';

/** Steps on the grid from a wanted spot, the nearest first. */
const STEPS: Point[] = Array.from({ length: 13 * 41 }, (_, index) => ({
  x: (6 - (index % 13)) * PITCH.x,
  y: (20 - Math.floor(index / 13)) * PITCH.y,
})).sort((a, b) => Math.hypot(a.x * 1.5, a.y) - Math.hypot(b.x * 1.5, b.y));

export function nextLayout({ input, previous }: LayoutRequest): Layout {
  if (!previous) return freshLayout(input);
  const connected = new Set(input.links.flat());
  const cards = new Map<string, Card>();
  const arrivals: { node: LayoutNode; zone: string }[] = [];
  for (const node of inOrder(input.nodes)) {
    const card = previous.cards.get(node.id);
    // Connections come and go, so a node that falls idle keeps its place.
    const zone = zoneOf(node, connected.has(node.id) || (!!card && card.zone !== SHELF), previous.regions);
    if (card?.zone === zone) cards.set(node.id, { ...card });
    else arrivals.push({ node, zone });
  }
  if (arrivals.length > Math.max(cards.size / 2, Math.min(cards.size, 4))) {
    return centredOn(freshLayout(input), centre(previous.bounds));
  }

  const used = new Set([...cards.values(), ...arrivals].map(({ zone }) => zone));
  const zones = new Map([...previous.zones].filter(([id]) => used.has(id)));
  const layout = { ...previous, cards, zones, routes: structuredClone(previous.routes) };
  const callers = new Map<string, string[]>();
  const callees = new Map<string, string[]>();
  for (const [source, target] of input.links) {
    append(callees, source, target);
    append(callers, target, source);
  }
  const stacks = groupBy(cards.values(), ({ stack }) => stack);
  let taken = new Occupancy(cards.values());

  for (const { node, zone } of arrivals) {
    const stack = stackOf(node, zone);
    const near = (ids: string[] = []) => ids.flatMap((id) => cards.get(id) ?? []).filter((card) => card.zone === zone);
    const sibling = zone === SHELF ? undefined : stacks.get(stack)?.at(-1);
    const wanted = sibling ?? besidePeers(near(callers.get(node.id)), near(callees.get(node.id)));
    const size = sizeOf(node);
    let spot = freeSpot(layout, taken, zone, size, wanted);
    if (!spot) {
      spot = makeRoom(layout, zone, size);
      taken = new Occupancy(cards.values());
    }
    const card = { x: spot.x, y: spot.y, ...size, zone, stack };
    cards.set(node.id, card);
    taken.take(card);
    append(stacks, stack, card);
    if (zone) zones.set(zone, zoneWith(zones.get(zone), card));
  }
  return { ...layout, bounds: boundsOf([...cards.values(), ...zones.values()]) };
}

function besidePeers(callers: Card[], callees: Card[]): Point | undefined {
  const peers = callers.length > 0 ? callers : callees;
  if (peers.length === 0) return undefined;
  const { x, w } = boundsOf(peers);
  return {
    x: peers === callers ? x + w + LAYER_GAP : x - LAYER_GAP - CARD.w,
    y: sum(peers, ({ y }) => y) / peers.length,
  };
}

const zoneWith = (zone: Box | undefined, card: Box) => boundsOf([zoneAround(card), zone ?? card]);

function freeSpot(layout: Layout, taken: Occupancy, zone: string, size: Size, wanted?: Point): Point | undefined {
  const home = layout.zones.get(zone);
  if (zone && !home) return undefined;
  const surroundings = home && grown(home, 8 * PITCH.x);
  const foreign = [
    ...[...layout.zones].filter(([id]) => id !== zone).map(([, box]) => box),
    ...(zone ? [...layout.cards.values()].filter((card) => !card.zone) : []),
  ].filter((box) => !surroundings || overlaps(box, surroundings));
  const fits = (spot: Point) => {
    const card = { ...spot, ...size };
    if (!taken.isFree(grown(card, 2))) return false;
    const claimed = grown(home ? zoneWith(home, card) : card, 6);
    return (!home || overlaps(grown(home, PITCH.y), card)) && !foreign.some((box) => overlaps(box, claimed));
  };
  if (home && !wanted) return cellsOf(home).find(fits);
  const { x, y } = wanted ?? layout.bounds;
  return STEPS.map((step) => ({ x: x + step.x, y: y + step.y })).find(fits);
}

/** The cells of a zone in reading order, and of one more row. */
function cellsOf(zone: Box): Point[] {
  const cells: Point[] = [];
  for (let y = zone.y + ZONE_HEADER; y < zone.y + zone.h; y += PITCH.y) {
    for (let x = zone.x + ZONE_PADDING; x + CARD.w < zone.x + zone.w; x += PITCH.x) cells.push({ x, y });
  }
  return cells;
}

/** Opens a new row in a zone that is hemmed in, by pushing down what lies below; or starts a zone beneath the map. */
function makeRoom(layout: Layout, zone: string, size: Size): Point {
  const home = layout.zones.get(zone);
  if (!home) {
    const { x, y, h } = boundsOf([...layout.cards.values(), ...layout.zones.values()]);
    return { x: x + ZONE_PADDING, y: y + h + PITCH.y + ZONE_HEADER };
  }
  const cut = home.y + home.h;
  const row = size.h + PITCH.y - CARD.h;
  const lowered = new Set<string>();
  for (const [id, box] of layout.zones) {
    if (box.y < cut) continue;
    lowered.add(id);
    layout.zones.set(id, { ...box, y: box.y + row });
  }
  for (const card of layout.cards.values()) {
    if (card.zone ? lowered.has(card.zone) : card.y >= cut) card.y += row;
  }
  for (const point of [...layout.routes.values()].flat()) if (point.y >= cut) point.y += row;
  return { x: home.x + ZONE_PADDING, y: cut - ZONE_PADDING + row - size.h };
}

function centredOn(layout: Layout, target: Point): Layout {
  const { x, y } = centre(layout.bounds);
  const points = [layout.bounds, ...layout.cards.values(), ...layout.zones.values(), ...layout.routes.values()].flat();
  for (const point of points) {
    point.x += Math.round(target.x - x);
    point.y += Math.round(target.y - y);
  }
  return layout;
}
