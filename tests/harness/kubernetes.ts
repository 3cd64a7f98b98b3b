import { mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onCleanup } from './cleanup.ts';
import { eventually } from './eventually.ts';
import { lab, labPath, nodes, REPO, scratch, type Words } from './lab.ts';

export function kubectl(...words: Words): Promise<string> {
  return lab('kubectl', ...words);
}

/** `kubectl get ... -o json`, parsed. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- tests pick what they need out of any kind of object
export async function kubectlGet<T = any>(...args: string[]): Promise<T> {
  return JSON.parse(await kubectl('get', ...args, '-o', 'json')) as T;
}

/** Applies YAML, or objects. Returns a function that deletes them, as clean-up does. */
export async function apply(manifest: string | object | object[]): Promise<() => Promise<void>> {
  const input =
    typeof manifest === 'string'
      ? manifest
      : [manifest]
          .flat()
          .map((item) => JSON.stringify(item))
          .join('\n');
  const remove = onCleanup(() => kubectl('delete', '--ignore-not-found', '--timeout=180s', '-f', '-', { input }));
  // A new namespace takes no pods until its service account exists.
  await eventually(() => kubectl('apply', '--validate=false', '-f', '-', { input }), { timeout: 30_000 });
  return remove;
}

/** Waits until `count` pods that match the `kubectl get` arguments are ready. */
export async function podsReady(count: number, ...args: string[]): Promise<void> {
  const template = '{range .items[*]}{.metadata.name} {.status.conditions[?(@.type=="Ready")].status}{"\\n"}{end}';
  await eventually(
    async () => {
      const pods = await kubectl('get', 'pods', ...args, '-o', `jsonpath=${template}`);
      if (pods.split('\n').filter((line) => line.endsWith(' True')).length < count) {
        throw new Error(`fewer than ${count} pods are ready:\n${pods}`);
      }
    },
    { timeout: 240_000, interval: 2000 },
  );
}

/** Runs tests/lab/shop.yaml, which needs two nodes, and waits for its pods. Returns a function that deletes it. */
export async function shop(): Promise<() => Promise<void>> {
  const remove = await apply(readFileSync(join(REPO, 'tests/lab/shop.yaml'), 'utf8'));
  await podsReady(nodes().length + 2, '-n', 'shop');
  return remove;
}

/** Writes or replaces a static pod's manifest. Returns a function that removes it, as clean-up does. */
export function staticPod(node: string, name: string, manifest: string | object): () => Promise<void> {
  const folder = labPath(node, 'etc/kubernetes/manifests');
  const [draft, path] = [join(scratch(), name), join(folder, `${name}.yaml`)];
  mkdirSync(folder, { recursive: true });
  writeFileSync(draft, typeof manifest === 'string' ? manifest : JSON.stringify(manifest));
  renameSync(draft, path);
  return onCleanup(() => rmSync(path, { force: true }));
}

/** Starts the static pod `unmirrored-node1`. Returns a function that deletes the webhook that refuses its mirror. */
export async function unmirrored(): Promise<() => Promise<void>> {
  onCleanup(() => rmSync(labPath('node1/etc/kubernetes/manifests/unmirrored-pod.yaml'), { force: true }));
  const mend = onCleanup(() => kubectl('delete', '--ignore-not-found', 'mutatingwebhookconfiguration', 'pull-secrets'));
  await lab('unmirrored');
  return mend;
}
