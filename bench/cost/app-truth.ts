// What the map of the uniform cluster must show. hosts/src/world.rs has the same rules.

import { deepStrictEqual, ok } from 'node:assert';
import type { Node, View } from '../../tests/harness/index.ts';

export const PER_HOST = { pods: 30, containers: 30, processes: 100, edges: 150 };
const CALLS = [0, 1, 2, 3, 4];
const DEPLOYMENTS_PER_NAMESPACE = 6;

const cellOf = (hosts: number) => Math.min(hosts, 100);
export const namespaceCount = (hosts: number) => ((hosts / cellOf(hosts)) * PER_HOST.pods) / DEPLOYMENTS_PER_NAMESPACE;

/** A pod's name gives its Deployment, its slot, and when it began. */
export function podFacts({ name }: Node): { deployment: number; slot: number; bornMs: number } {
  const [deployment = NaN, slot = NaN, bornMs = NaN] = name.split('-').slice(1).map(Number);
  return { deployment, slot, bornMs };
}

function serversOf(slot: number, hosts: number): number[] {
  const [cell, host] = [cellOf(hosts), Math.floor(slot / PER_HOST.pods)];
  return CALLS.map((call) => {
    const first = ((Math.floor(host / cell) + Number(call === CALLS.length - 1)) * cell) % hosts;
    return (first + ((host + call + 1) % cell)) * PER_HOST.pods + ((slot + call + 1) % PER_HOST.pods);
  });
}

const deploymentOf = (slot: number, hosts: number) =>
  Math.floor(slot / PER_HOST.pods / cellOf(hosts)) * PER_HOST.pods + (slot % PER_HOST.pods);

export function checkCounts({ views }: { views: { name: string; nodes: number }[] }, hosts: number): void {
  const count = (name: string) => views.find((view) => view.name === name)?.nodes;
  const expected = [1, PER_HOST.pods, PER_HOST.containers, PER_HOST.processes].map((each) => each * hosts);
  deepStrictEqual(['hosts', 'pods', 'containers', 'processes'].map(count), expected);
}

/** Every connection of the cluster counts towards exactly one of these edges. */
export function checkWorkloads({ nodes, edges }: View, hosts: number): void {
  const [names, cell] = [new Map(nodes.map(({ id, name }) => [id, name])), cellOf(hosts)];
  const shown = new Set(edges.map((it) => `${names.get(it.source)} ${names.get(it.target)} ${it.metrics.open} ${it.evidence}`));
  const deployments = (hosts / cell) * PER_HOST.pods;
  deepStrictEqual([nodes.length, edges.length], [deployments, deployments * CALLS.length]);
  for (let client = 0; client < deployments; client++) {
    const slot = (client - (client % PER_HOST.pods)) * cell + (client % PER_HOST.pods);
    for (const server of serversOf(slot, hosts)) {
      const edge = `app-${client} app-${deploymentOf(server, hosts)} ${cell} exact`;
      ok(shown.has(edge), `the map lacks the edge ${edge}`);
    }
  }
}

/** A view of all pods, or of one namespace's: each pod, each edge between them, and nothing else. */
export function checkPods({ nodes, edges }: Pick<View, 'nodes' | 'edges'>, hosts: number, pods: number): void {
  const slots = new Map(nodes.map((node) => [node.id, podFacts(node).slot]));
  const present = new Set(slots.values());
  deepStrictEqual([nodes.length, present.size], [pods, pods]);
  const expected = [...present].flatMap((slot) =>
    serversOf(slot, hosts).flatMap((server) => (present.has(server) ? [`${slot} ${server}`] : [])),
  );
  deepStrictEqual(edges.map((it) => `${slots.get(it.source)} ${slots.get(it.target)}`).sort(), expected.sort());
}
