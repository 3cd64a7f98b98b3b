// What a set-up gives the benchmark.

/** Each round has a port of its own, so that the map's one-minute window need not pass between rounds. */
export const ROUNDS = [0, 1, 2, 3, 4, 5, 6, 7];
export const FIRST_PORT = 7000;
export const PORTS = ROUNDS.map((round) => `${FIRST_PORT + round}`);
/** Published ports, host ports and node ports are this far above the server's. */
export const PUBLISHED = 1000;
export const NODE_PORT = 24_000;

export interface Client {
  /** As the map should name it: a container, `node1` for a process on that host, or `outside`. */
  name: string;
  /** Runs the generator there. */
  run(...args: string[]): Promise<string>;
  /** The host whose network it uses. Without eBPF the map may know no more than that. */
  onNetworkOf?: string;
}

export interface Path {
  name: string;
  client: Client;
  address: string;
  /** Added to the round's port. */
  shift?: number;
  tcpOnly?: boolean;
}

export interface Scenario {
  paths: Path[];
  /** For each host, a container that runs on it. */
  landmarks: Record<string, string>;
  /** Calls a server, ends it, gives its address to another, and calls that. */
  churn(call: (path: Path) => Promise<void>): Promise<void>;
}
