import type { Point } from '../geometry';

export const ARROWS: Partial<Record<string, Point>> = {
  ArrowLeft: { x: -1, y: 0 },
  ArrowRight: { x: 1, y: 0 },
  ArrowUp: { x: 0, y: -1 },
  ArrowDown: { x: 0, y: 1 },
};

/** The nearest card in a direction, favouring those in line; with no start, the one at the top left. */
export function cardToward(cards: ReadonlyMap<string, Point>, start: string, heading: Point): string | undefined {
  const from = cards.get(start);
  let [best, lowest]: [string | undefined, number] = [undefined, Infinity];
  for (const [id, { x, y }] of cards) {
    let cost = x + y;
    if (from) {
      const [dx, dy] = [x - from.x, y - from.y];
      const ahead = dx * heading.x + dy * heading.y;
      cost = ahead > 1 ? ahead + 3 * Math.abs(dx * heading.y + dy * heading.x) : Infinity;
    }
    if (cost < lowest) [best, lowest] = [id, cost];
  }
  return best;
}
