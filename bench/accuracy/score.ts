// Compares the map's edges with what the clients say they did.

export interface Counts {
  connections: number;
  sent: number;
  received: number;
}

/** `to` is `server:port/protocol`. */
export interface Drawn extends Counts {
  from: string;
  to: string;
}

export interface True extends Drawn {
  path: string;
  /** TCP connections that lived under 10 ms. */
  short: number;
  /** A node that contains the client, at which an edge may start if its owner is unknown. */
  within?: string;
}

export interface Score {
  edges: number;
  found: number;
  connections: number;
  short: number;
  bytes: number;
  /** Summed edge by edge, so that too many on one never makes up for too few on another. */
  countError: number;
  byteError: number;
}

export interface Result {
  byPath: Map<string, Score>;
  /** Edges that nobody made. */
  invented: string[];
  /** True edges that start at what contains the client. */
  coarse: string[];
}

const line = ({ from, to }: Drawn) => `${from} -> ${to}`;
const nothing = (): Score => ({ edges: 0, found: 0, connections: 0, short: 0, bytes: 0, countError: 0, byteError: 0 });

export function total(scores: Iterable<Score>): Score {
  const sum = nothing();
  for (const score of scores) for (const key of Object.keys(sum) as (keyof Score)[]) sum[key] += score[key];
  return sum;
}

export function sum(edges: Counts[], key: keyof Counts): number {
  return edges.reduce((all, edge) => all + edge[key], 0);
}

/** Adds one round to `result`. */
export function score(result: Result, truth: True[], drawn: Drawn[]): void {
  for (const name of new Set(truth.map(line))) {
    const [made, seen] = [truth.filter((edge) => line(edge) === name), drawn.filter((edge) => line(edge) === name)];
    const error = (key: keyof Counts) => Math.abs(sum(made, key) - sum(seen, key));
    const path = made[0]?.path ?? '';
    const edge = {
      edges: 1,
      found: Math.min(seen.length, 1),
      connections: sum(made, 'connections'),
      short: made.reduce((all, { short }) => all + short, 0),
      bytes: sum(made, 'sent') + sum(made, 'received'),
      countError: error('connections'),
      byteError: error('sent') + error('received'),
    };
    result.byPath.set(path, total([result.byPath.get(path) ?? nothing(), edge]));
  }
  for (const edge of drawn.filter((edge) => !truth.some((made) => line(made) === line(edge)))) {
    const contains = truth.some((made) => made.within === edge.from && made.to === edge.to);
    (contains ? result.coarse : result.invented).push(line(edge));
  }
}
