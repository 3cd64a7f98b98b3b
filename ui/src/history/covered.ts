// What the counts of a reply stand for, and what history has lost, as words.

import { failures, traffic } from '../api/graph';
import type { Covered, Detail, Edge, View } from '../api/types';
import { bytes } from '../format';
import { stretchInWords } from './time';

/** Follows a count: "12 in the last minute". Only replies about the past say what they cover. */
export const periodOf = (covered?: Covered) =>
  covered ? `from ${stretchInWords(covered.from, covered.until)}` : 'in the last minute';

export function coveredInWords({ from, until }: Covered): string {
  return from === until ? 'No traffic is counted for this time' : `Counts cover ${stretchInWords(from, until)}`;
}

/** A window that ends about now lists the edges that began after its last counted step, with zeros. */
export function isUncounted(edge: Edge, covered?: Covered): boolean {
  if (!covered || edge.metrics.opened + failures(edge) + (traffic(edge) ?? 0) > 0) return false;
  return covered.from === covered.until || Date.parse(edge.first_seen) >= Date.parse(covered.until);
}

/** What has not been counted by then never will be: the app was down, or history was paused. */
const COUNTED_WITHIN_MS = 120_000;
const LONGEST_LIVE_STEP_SECONDS = 30;

/** For a window whose last seconds history has yet to count, how long to wait before it is read again. */
export function recountInMs({ at, since, covered }: View['summary'], now: number): number | undefined {
  const end = Date.parse(at);
  if (!since || !covered || Date.parse(covered.until) >= end || now - end > COUNTED_WITHIN_MS) return undefined;
  return Math.min(covered.step_seconds, LONGEST_LIVE_STEP_SECONDS) * 1000;
}

export const NOT_MEASURED = 'not measured';
export const NOT_COUNTED = 'not counted';

/** The bytes of both directions. */
export function trafficInWords(edge: Edge, covered?: Covered): string {
  const total = traffic(edge);
  if (total === undefined) return NOT_MEASURED;
  if (isUncounted(edge, covered)) return NOT_COUNTED;
  return edge.metrics.bytes_partial ? `at least ${bytes(total)}` : bytes(total);
}

/** `left` is the finest detail that history still has. */
export const lostKinds = (left: Detail) => (left === 'workloads' ? 'pods (with their containers) and processes' : 'processes');

export function lossInWords(left: Detail): string {
  const ends = left === 'workloads' ? 'workloads' : 'containers';
  return `To stay within its size limit, history has dropped the ${lostKinds(left)} of some or all of this time. Their edges end at what is left, such as ${ends} and hosts.`;
}
