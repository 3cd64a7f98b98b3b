import { readFileSync, writeFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import {
  BUSYBOX,
  eventually,
  labPath,
  nodes,
  onCleanup,
  runContainer,
  sh,
  startApp,
  startProbe,
  startProbes,
  theNode,
} from '../../harness/index.ts';

beforeAll(async () => {
  const [original, copy] = nodes().map((node) => labPath(node, 'machine-id'));
  const own = readFileSync(copy);
  onCleanup(() => writeFileSync(copy, own));
  writeFileSync(copy, readFileSync(original));
  await Promise.all(nodes().map((node) => runContainer(node, `on-${node}`, BUSYBOX)));
});

/** Waits for two live hosts, each with its own container, and returns their IDs. */
function apart(app) {
  return eventually(async () => {
    const hosts = (await app.api.view('hosts')).nodes.filter((node) => node.kind === 'host');
    const containers = await app.api.view('containers');
    const owners = nodes().map((node) => theNode(containers, `on-${node}`).host);
    expect(hosts).toMatchObject([{ stale: false }, { stale: false }]);
    expect(hosts.map((host) => host.id).sort()).toEqual(owners.toSorted());
    return owners;
  });
}

test('machines with one machine ID are two hosts, and a second probe adds none', async () => {
  const app = await startApp();
  const probes = Object.values(await startProbes(app));
  const before = await apart(app);
  probes.push(await startProbe('node1', app));
  await eventually(async () => expect((await app.api.status()).probes).toHaveLength(3));
  expect(await apart(app)).toEqual(before);
  await Promise.all(probes.map((probe) => probe.stop()));
});

test('perfect clones, with one MAC address too, are two hosts that keep their IDs', async () => {
  // The lab's own traffic stays on its subnet, so the default route is free to lead nowhere.
  for (const node of nodes()) {
    onCleanup(() => sh(node, 'ip link del cloned; ip route replace default via 10.77.0.1'));
    await sh(
      node,
      `ip link add cloned address 02:00:00:c1:01:ed up type veth peer name cloned-peer
      ip link set cloned-peer up; ip route replace default dev cloned`,
    );
  }
  const app = await startApp();
  await startProbes(app);
  const before = await apart(app);
  await app.restart();
  await eventually(async () => expect(await apart(app)).toEqual(before));
});
