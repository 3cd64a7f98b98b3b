// A lab host as a user's own machine: systemd runs it, and the user is not root. See `boot`.

import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { eventually, labPath, on, onCleanup, REPO, scratch, sh, start } from '../../tests/harness/index.ts';

export interface Machine {
  /** Runs a script as the user, at home, and returns its output. Throws at the first command that fails. */
  run(script: string): Promise<string>;
  cutPower(): Promise<unknown>;
}

/** Returns what switches the machine on. Its disk lasts from one boot to the next, with `downloads` in the user's home. */
export function prepareMachine(host: string, downloads: string): () => Promise<Machine> {
  const [packages, layers] = [scratch(), `/run/layers-${process.pid}`];
  const setUp = 'source scripts/lib/setup.sh; need_packages systemd; stop_if_lacking; cd "$1"; apt-get download -qq -o APT::Sandbox::User=root sudo';
  execFileSync('bash', ['-ec', setUp, 'boot', packages], { cwd: REPO });

  return async () => {
    const boot = await start(host, 'sh', '-c', `exec bench/install/boot ${layers} ${packages}/*.deb`);
    const init = await eventually(() => on(host, 'pgrep', '--parent', String(boot.pid), '--exact', 'systemd'));
    const login = ['nsenter', '--target', init, '--mount', '--pid', 'runuser', '--login', 'newcomer', '--shell', '/bin/bash'];
    const run = (script: string) => on(host, ...login, '--command', `set -e; ${script}`);
    await eventually(() => run('sudo systemctl is-system-running'));
    await sh(host, `cp * /proc/${init}/root/home/newcomer`, { cwd: downloads });

    const dockerd = labPath(host, 'daemons/dockerd.command');
    if (existsSync(dockerd)) await run(`sudo systemd-run ${readFileSync(dockerd, 'utf8').replaceAll('\0', ' ')}`);
    const cutPower = async () => {
      await on(host, 'kill', '-KILL', init);
      return boot.exited;
    };
    onCleanup(() => boot.running() && cutPower());
    return { run, cutPower };
  };
}
