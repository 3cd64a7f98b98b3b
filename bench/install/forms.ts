// Starts each form of Heddle on a lab host, as docs/install.md says to, and looks at the map that it gives.

import { deepStrictEqual, match, ok } from 'node:assert';
import { mkdtempSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BUSYBOX, connect, edgeLines, eventually, openBrowser, REPO, runContainer, sh, start, useLab } from '../../tests/harness/index.ts';

const HOST = 'node1';
const URL = 'http://127.0.0.1:4040';

/** Each runs in an empty folder beside `downloads` and `cargo`, until it is stopped. */
const FORMS: Record<string, string> = {
  tarball: 'tar -xzf ../downloads/heddle-*-linux-*.tar.gz; exec heddle-*/heddle run',
  deb: `exec unshare --mount --propagation private ${REPO}/bench/install/under-systemd ../downloads/heddle_*.deb`,
  git: 'exec ../cargo/bin/heddle run',
  image: `image=$(docker load --quiet --input ../downloads/heddle-*-image-*.tar.gz | sed 's/.*: //')
    exec docker run --rm --user 0 --pid host --network host --cgroupns host --security-opt apparmor=unconfined \\
      --cap-add SYS_ADMIN --cap-add SYS_PTRACE --cap-add DAC_READ_SEARCH --cap-add NET_ADMIN "$image" run`,
};

export async function tryOnLab(folder: string, forms = Object.keys(FORMS)): Promise<void> {
  await useLab('docker', 1);
  await runContainer(HOST, 'shelf', BUSYBOX, 'httpd', '-f', '-h', '/www');
  await runContainer(HOST, 'reader', '--link=shelf', BUSYBOX, 'sh', '-c', 'while :; do wget -qO- shelf; sleep 1; done');
  const [api, { page, errors }] = [await connect(HOST, URL), await openBrowser({ host: HOST })];

  const cwd = join(folder, 'downloads');
  await sh(HOST, 'sha256sum --check --strict SHA256SUMS', { cwd });
  const version = /heddle-(\S+)\.tgz/.exec(readFileSync(join(cwd, 'SHA256SUMS'), 'utf8'))?.[1];
  match(await sh(HOST, 'helm template heddle heddle-*.tgz --kube-version 1.33.0', { cwd }), new RegExp(`image: "heddle:${version}"`));
  console.log(`ok: the checksums hold, and the chart names the image of ${version}`);

  for (const form of forms) {
    const script = FORMS[form];
    ok(script, `the forms are ${Object.keys(FORMS).join(', ')}, not '${form}'`);
    const heddle = await start(HOST, 'sh', '-ec', script, { cwd: mkdtempSync(join(folder, 'empty-')) });
    await eventually(async () => {
      if (!heddle.running()) return;
      const { probes } = await api.status();
      const degraded = probes.flatMap((probe) => probe.sources).filter((source) => source.state === 'degraded');
      deepStrictEqual([probes.map((probe) => probe.capture), degraded], [['ebpf'], []]);
      // Only eBPF sees a process that lives for milliseconds.
      ok(edgeLines(await api.view('processes')).includes('wget -> httpd:80'));
      ok(edgeLines(await api.view('containers')).includes('reader -> shelf:80'));
    });
    ok(heddle.running(), `the ${form} exited:\n${heddle.log()}`);
    await page.goto(`${URL}?view=containers&mode=table`);
    await page.getByRole('rowheader', { name: 'shelf' }).waitFor();
    await page.goto('about:blank');
    deepStrictEqual(errors, []);
    deepStrictEqual(await heddle.stop(), 0, heddle.log());
    console.log(`ok: the ${form} maps the host, with eBPF and the UI`);
  }
}
