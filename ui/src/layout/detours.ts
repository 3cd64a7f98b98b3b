// Finds ways through the room between cards, and gives each line a track of its own in the gates that it passes.

import FlatQueue from 'flatqueue';

import { append, greatest } from '../collections';
import { clamp, heightAt, type Box, type Point } from '../geometry';
import { GATHER, portOf, type Side, type Terminal } from './bundles';
import { FreeSpace, type Cell, type Gate } from './freeSpace';
import type { Waypoint } from './model';

const TRACK = 6;
/** How many tracks to either side a line looks for a free one. */
const TRACKS_TRIED = 12;
/** What each adds to the length of a way. */
const COSTS = { turn: 120, hairpin: 300, fullGate: 90, unusualSide: 100 };
const HAIRPIN_WIDTH = 24;

/** A point at which a way is level, and heads right (1) or left into `cell`. */
interface Step extends Point {
  heading: Side;
  cell: Cell;
  cost: number;
  gate?: Gate;
  before?: Step;
}

export interface Detour {
  /** The sides of the hub and of the far end that it touches. */
  sides: [Side, Side];
  /** From the hub. */
  points: Waypoint[];
}

/** Every state has the same fields in the same order, which keeps the search quick. */
const stateAt = ({ x, y, heading, cell, cost, gate }: Step): Step => ({ x, y, heading, cell, cost, gate, before: undefined });
const NO_GOALS: [Terminal, Step][] = [];

interface Tracks {
  heights: Map<Terminal, number>;
  taken: Set<number>;
}

/** Spreads whole numbers evenly between 0 and 1. */
const scatter = (index: number) => (index * 0.618_033_989) % 1;

export class Detours {
  readonly #space: FreeSpace;
  readonly #clearance: Point;
  readonly #tracks: Tracks[];
  /** For each gate, the best step through it to the left, and that to the right. A dense map tries millions. */
  readonly #states: Step[];
  /** By gate, 1 once it has no free track. */
  readonly #isFull: Uint8Array;
  readonly #exits = new Map<Terminal, Step[]>();

  constructor(cards: Box[], clearance: Point) {
    this.#space = new FreeSpace(cards, clearance);
    this.#clearance = clearance;
    this.#tracks = this.#space.gates.map(() => ({ heights: new Map(), taken: new Set() }));
    this.#isFull = Uint8Array.from(this.#space.gates, (gate) => Number(isFull(gate, 0)));
    this.#states = this.#space.gates.flatMap((gate) =>
      ([-1, 1] as const).map((heading) =>
        stateAt({ x: gate.x, y: gate.top, heading, cell: heading === 1 ? gate.right : gate.left, cost: Infinity, gate }),
      ),
    );
  }

  /** The ways from one end to several. They may share tracks, as they share that end. Those not reached are left out. */
  from(hub: Terminal, ends: Terminal[]): Map<Terminal, Detour> {
    return new Map(Array.from(this.#search(hub, ends), ([end, last]) => [end, this.#drawn(hub, last)]));
  }

  /** The first free point on each side of an end. */
  #exitsOf(end: Terminal): Step[] {
    const exitAt = (heading: Side): Step[] => {
      const { x, y } = portOf(end, end.role, heading, end.level);
      const point = { x: x + heading * (end.cards.size > 1 ? GATHER : this.#clearance.x + 0.25), y };
      const cell = this.#space.cellAt(point);
      return cell ? [{ ...point, heading, cell, cost: y === end.level ? 0 : COSTS.unusualSide }] : [];
    };
    const exits = this.#exits.get(end) ?? [...exitAt(1), ...exitAt(-1)];
    this.#exits.set(end, exits);
    return exits;
  }

  /** Dijkstra's search over the states. Gives the last step of the way to each end, which holds until the next search. */
  #search(hub: Terminal, ends: Terminal[]): Map<Terminal, Step> {
    const goals = new Map<Cell, [Terminal, Step][]>();
    for (const end of ends) for (const exit of this.#exitsOf(end)) append(goals, exit.cell, [end, exit]);
    const [arrivals, queue, states] = [new Map<Terminal, Step>(), new FlatQueue<Step>(), this.#states];
    for (const state of states) state.cost = Infinity;
    for (const exit of this.#exitsOf(hub)) queue.push(stateAt(exit), exit.cost);
    let enough = Infinity;
    while ((queue.peekValue() ?? Infinity) < enough) {
      const [queued, from] = [queue.peekValue() as number, queue.pop() as Step];
      if (queued > from.cost) continue;
      for (const [end, exit] of goals.get(from.cell) ?? NO_GOALS) {
        const heading = -exit.heading as Side;
        const cost = costTo(from, exit.x, exit.y, heading) + exit.cost;
        if (cost >= (arrivals.get(end)?.cost ?? Infinity)) continue;
        arrivals.set(end, { ...exit, heading, cost, before: from });
        if (arrivals.size === ends.length) enough = greatest(arrivals.values(), (it) => it.cost);
      }
      for (const gate of from.cell.gates) {
        const to = states[2 * gate.index + (gate.left === from.cell ? 1 : 0)] as Step;
        if (to.cost <= from.cost || gate === from.gate) continue;
        const y = clamp(from.y, gate.top, gate.bottom);
        const cost = costTo(from, gate.x, y, to.heading) + (this.#isFull[gate.index] ? COSTS.fullGate : 0);
        if (cost >= to.cost) continue;
        to.y = y;
        to.cost = cost;
        to.before = from;
        queue.push(to, cost);
      }
    }
    return arrivals;
  }

  /** The height at which a hub's lines pass a gate: the free one nearest to `wanted`. */
  #trackIn(gate: Gate, hub: Terminal, wanted: number): number {
    const { index, top, bottom } = gate;
    const { heights, taken } = this.#tracks[index] as Tracks;
    const known = heights.get(hub);
    if (known !== undefined) return known;
    const inset = Math.min(TRACK, (bottom - top) / 2);
    const nearest = clamp(wanted, top + inset, bottom - inset);
    let y = top + (bottom - top) * scatter(hub.index + 1);
    for (let step = 0; step <= 2 * TRACKS_TRIED; step++) {
      const tried = nearest + Math.ceil(step / 2) * (step % 2 ? TRACK : -TRACK);
      if (tried < top || tried > bottom || taken.has(Math.round(tried / TRACK))) continue;
      y = tried;
      break;
    }
    taken.add(Math.round(y / TRACK));
    heights.set(hub, y);
    this.#isFull[index] = Number(isFull(gate, heights.size));
    return y;
  }

  #drawn(hub: Terminal, last: Step): Detour {
    const steps: Step[] = [];
    for (let step: Step | undefined = last; step; step = step.before) steps.unshift(stateAt(step));
    let [at = last] = steps;
    for (const step of steps) at = Object.assign(step, { y: step.gate ? this.#trackIn(step.gate, hub, at.y) : step.y });

    const [first = last] = steps;
    const points: Waypoint[] = [{ x: first.x, y: first.y, pull: first.x }];
    for (let place = 0; place < steps.length - 1; ) {
      const next = farthestFrom(steps, place);
      const [from, to] = [steps[place], steps[next]] as [Step, Step];
      points.push({ x: to.x, y: to.y, pull: next > place + 1 ? (from.x + to.x) / 2 : pullWithin(from, to, scatter(hub.index)) });
      place = next;
    }
    return { sides: [first.heading, -last.heading as Side], points };
  }
}

const isFull = ({ top, bottom }: Gate, lines: number) => lines * TRACK > bottom - top - TRACK;

function costTo(from: Step, x: number, y: number, heading: Side): number {
  const turning = heading === from.heading ? 0 : from.cell.w < HAIRPIN_WIDTH ? COSTS.hairpin : COSTS.turn;
  return from.cost + Math.sqrt((x - from.x) ** 2 + (y - from.y) ** 2) + turning;
}

/** The place of the last step that one curve can reach. It only rises or falls, so to pass each gate is to miss each card. */
function farthestFrom(steps: Step[], place: number): number {
  const from = steps[place] as Step;
  const turn = steps.findIndex(({ heading }, index) => index > place && heading !== from.heading);
  for (let next = (turn < 0 ? steps.length : turn) - 1; next > place + 1; next--) {
    const to = steps[next] as Step;
    const passes = ({ x, gate }: Step) => {
      const y = heightAt(from, to, x);
      return gate && y >= gate.top && y <= gate.bottom;
    };
    if (steps.slice(place + 1, next).every(passes)) return next;
  }
  return place + 1;
}

/** Where a curve inside one cell runs up or down. `share`, from 0 to 1, keeps those of different hubs apart. */
function pullWithin(from: Step, to: Step, share: number): number {
  const { cell, heading } = from;
  if (heading === to.heading) return from.x + (to.x - from.x) * (0.25 + share / 2);
  const outermost = heading === 1 ? Math.max(from.x, to.x) : Math.min(from.x, to.x);
  const room = heading === 1 ? cell.x + cell.w - outermost : outermost - cell.x;
  return outermost + heading * Math.min(room, 30 + Math.abs(to.y - from.y) / 3) * (0.6 + 0.4 * share);
}
