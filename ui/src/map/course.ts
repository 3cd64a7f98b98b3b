// The curve of each edge.

import { groupBy } from '../collections';
import { boundsOf, centre, clamp, type Box, type Point } from '../geometry';
import { routeKey, type Card, type Layout } from '../layout/model';
import type { SceneEdge } from './scene';

export type Curve = [start: Point, pull: Point, push: Point, end: Point];

export interface Course {
  edge: SceneEdge;
  curves: Curve[];
  bounds: Box;
  /** Shared by like edges from one stack of replicas to another. They run together, as one line would. */
  bundle: string;
}

interface Span {
  edge: SceneEdge;
  from: Card;
  to: Card;
}

/** How far from the cards the edges of a bundle meet. */
const GATHER = 34;

export function coursesOf(edges: SceneEdge[], layout: Layout): Course[] {
  const spans = edges.flatMap((edge): Span[] => {
    const [from, to] = [layout.cards.get(edge.source), layout.cards.get(edge.target)];
    return from && to ? [{ edge, from, to }] : [];
  });
  const pairs = groupBy(spans, ({ from, to }) => [from.stack, to.stack].sort().join());
  return [...pairs].flatMap(([pair, between]) => {
    const bundles = groupBy(between, ({ edge, from }) =>
      [from.stack, edge.port, edge.state, edge.evidence, edge.stale].join(),
    );
    return [...bundles]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .flatMap(([key, bundle], index) => {
        const offset = (index - (bundles.size - 1) / 2) * Math.min(10, 30 / bundles.size);
        const trunk = trunkOf(bundle, layout);
        return bundle.map(({ edge, from, to }) => {
          const curves = curvesBetween(from, to, trunk, offset);
          return { edge, curves, bounds: boundsOf(curves.flat()), bundle: pair + key };
        });
      });
  });
}

/** The points that all edges of a bundle pass through. */
function trunkOf(bundle: Span[], { routes }: Layout): Point[] {
  const [first] = bundle;
  if (!first) return [];
  const { from, to } = first;
  const [sources, targets] = [boundsOf(bundle.map((span) => span.from)), boundsOf(bundle.map((span) => span.to))];
  const heading = targets.x > sources.x ? 1 : -1;
  const beside = (box: Box, side: number) => ({ x: centre(box).x + side * (box.w / 2 + GATHER), y: centre(box).y });
  const [start, end] = [beside(sources, heading), beside(targets, -heading)];
  if ((end.x - start.x) * heading <= 0) return [];
  const key =
    from.zone === to.zone ? routeKey(from.stack, to.stack) : routeKey(from.zone || from.stack, to.zone || to.stack);
  const lane = (routes.get(key) ?? []).filter(({ x }) => (x - start.x) * (end.x - x) > 0);
  return [...(sources.h > from.h ? [start] : []), ...lane, ...(targets.h > to.h ? [end] : [])];
}

function curvesBetween(from: Card, to: Card, trunk: Point[], offset: number): Curve[] {
  const side = (card: Card, right: boolean) => ({ x: card.x + (right ? card.w : 0), y: card.y + card.h / 2 + offset });
  if (Math.abs(to.x - from.x) < from.w) {
    const [start, end] = [side(from, true), side(to, true)];
    const x = Math.max(start.x, end.x) + Math.min(64, 28 + Math.abs(end.y - start.y) / 8) + offset;
    return [[start, { x, y: start.y }, { x, y: end.y }, end]];
  }
  const forward = to.x > from.x;
  let last = side(from, forward);
  return [...trunk.map(({ x, y }) => ({ x, y: y + offset })), side(to, !forward)].map((next) => {
    const x = (last.x + next.x) / 2;
    const curve: Curve = [last, { x, y: last.y }, { x, y: next.y }, next];
    last = next;
    return curve;
  });
}

/** The point a fraction `along` of the way through a course. */
export function pointOn({ curves, bounds }: Course, along: number): Point {
  const index = Math.min(Math.floor(along * curves.length), curves.length - 1);
  const [a, b, c, d] = curves[index] ?? [bounds, bounds, bounds, bounds];
  const t = along * curves.length - index;
  const u = 1 - t;
  const mix = (axis: 'x' | 'y') => u ** 3 * a[axis] + 3 * u * t * (u * b[axis] + t * c[axis]) + t ** 3 * d[axis];
  return { x: mix('x'), y: mix('y') };
}

export function distanceTo(course: Course, { x, y }: Point): number {
  const steps = 16 * course.curves.length;
  let nearest = Infinity;
  let from = pointOn(course, 0);
  for (let step = 1; step <= steps; step++) {
    const to = pointOn(course, step / steps);
    const [dx, dy] = [to.x - from.x, to.y - from.y];
    const t = clamp(((x - from.x) * dx + (y - from.y) * dy) / (dx * dx + dy * dy || 1), 0, 1);
    nearest = Math.min(nearest, Math.hypot(from.x + t * dx - x, from.y + t * dy - y));
    from = to;
  }
  return nearest;
}
