import { kubectl } from '../../tests/harness/index.ts';

/** The shop's pods by label and node. Each has a controller that replaces it. */
const PODS = [
  ['web', 'node1'],
  ['api', 'node2'],
  ['api', 'node1'],
  ['db', 'node2'],
] as const;

/** Deletes the pod whose turn it is. False if none was there, or the API server was too busy. */
export async function replacePod(turn: number): Promise<boolean> {
  const [app, node] = PODS[turn % PODS.length] ?? PODS[0];
  const which = ['-n', 'shop', '-l', `app=${app}`, '--field-selector', `spec.nodeName=${node}`];
  return kubectl('delete', 'pods', ...which, '--wait=false', '-o', 'name').then(
    (deleted) => deleted !== '',
    (error: unknown) => {
      console.error(`could not replace a pod: ${String(error)}`);
      return false;
    },
  );
}
