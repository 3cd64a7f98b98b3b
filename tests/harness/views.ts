// Ways to read a view.

import type { Node, View } from './schema.ts';

type Graph = Pick<View, 'nodes' | 'edges'>;

/** The nodes with this name, or whose name matches. */
export function named(view: Graph, name: string | RegExp): Node[] {
  return view.nodes.filter((node) => (typeof name === 'string' ? node.name === name : name.test(node.name)));
}

/** The one node with this name. Throws if there are none or several. */
export function theNode(view: Graph, name: string | RegExp): Node {
  const [first, ...others] = named(view, name);
  if (first && others.length === 0) return first;
  const names = view.nodes.map((node) => node.name).sort();
  throw new Error(`expected one node named ${name}, found ${first ? others.length + 1 : 0} among: ${names.join(', ')}`);
}

/** Sorted lines such as `web -> api:8080 via shop/api`, for the edges whose ends both get a label. */
export function edgeLines(view: Graph, label: (node: Node) => string | undefined = (node) => node.name): string[] {
  const labels = new Map(view.nodes.map((node) => [node.id, label(node)]));
  return view.edges
    .flatMap(({ source, target, protocol, port, via }) => {
      if (!labels.has(source) || !labels.has(target)) throw new Error(`the edge ${source} -> ${target} dangles`);
      const [from, to] = [labels.get(source), labels.get(target)];
      if (from === undefined || to === undefined) return [];
      return `${from} -> ${to}${port ? `:${port}` : ''}${protocol === 'tcp' ? '' : `/${protocol}`}${via ? ` via ${via}` : ''}`;
    })
    .sort();
}
