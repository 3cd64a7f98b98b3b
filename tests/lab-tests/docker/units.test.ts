// The lab has no systemd, but a unit is only a cgroup with a unit's name.

import { expect, test } from 'vitest';
import {
  address,
  edgeLines,
  eventually,
  freePort,
  named,
  start,
  startApp,
  startProbes,
  theNode,
} from '../../harness/index.ts';

function startUnit(host, name, script) {
  const join = `root=/sys/fs/cgroup; [ -f $root/cgroup.procs ] && trees=$root || trees="$root/systemd $root/pids $root/unified"
    for tree in $trees; do mkdir -p $tree/system.slice/${name}; echo $$ >$tree/system.slice/${name}/cgroup.procs; done`;
  return start(host, 'sh', '-ec', `${join}; ${script}`);
}

test('systemd units are the workloads of hosts without containers', async () => {
  const app = await startApp();
  await startProbes(app);
  const port = freePort();
  const serve = `exec busybox httpd -f -p ${port} -h /usr/share`;
  const server = await startUnit('node1', 'ledger.service', serve);
  await startUnit('node2', 'ledger.service', serve);
  await startUnit(
    'node2',
    'billing.service',
    `while :; do curl -s http://${address('node1')}:${port}/ >/dev/null || :; sleep 1; done`,
  );

  await eventually(async () => {
    const view = await app.api.view('workloads');
    const billing = theNode(view, /^billing/);
    const ledgers = named(view, /^ledger/);
    expect([billing, ...ledgers]).toMatchObject(Array(3).fill({ subkind: 'SystemdUnit', namespace: 'system.slice' }));
    const remote = ledgers.find((ledger) => ledger.host !== billing.host);
    const label = (node) => (node.subkind === 'SystemdUnit' ? node.id : undefined);
    expect(edgeLines(view, label)).toEqual([`${billing.id} -> ${remote.id}:${port}`]);
    expect((await app.api.node(remote.id)).children).toContainEqual(
      expect.objectContaining({ kind: 'process', pid: server.pid }),
    );
  });
  expect(named(await app.api.view('services'), /^ledger/)).toHaveLength(2);
  expect(named(await app.api.view('namespaces'), 'system.slice')).toHaveLength(2);
});
