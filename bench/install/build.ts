// The two ways to build Heddle: scripts/release, and `cargo install`.

import { match, ok } from 'node:assert';
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { REPO } from '../../tests/harness/index.ts';

/** As on a user's machine, the UI is built from source. */
const env = { ...process.env, PREBUILT_UI: '' };

export function buildRelease(folder: string, profile: string): void {
  execFileSync(join(REPO, 'scripts/release'), [profile], { env, stdio: 'inherit' });
  rmSync(join(folder, 'downloads'), { recursive: true, force: true });
  cpSync(join(REPO, 'target/dist'), join(folder, 'downloads'), { recursive: true });
}

/** Installs the last commit. CARGO_TARGET_DIR may lend it libraries that are built already. */
export function installFromGit(folder: string, profile: string): void {
  const [clone, root] = [mkdtempSync(join(folder, 'heddle-')), join(folder, 'cargo')];
  execFileSync('git', ['clone', '--quiet', '--bare', REPO, clone]);
  rmSync(root, { recursive: true, force: true });
  const args = ['install', '--locked', '--git', `file://${clone}`, 'heddle', '--profile', profile, '--root', root];
  const options = { cwd: folder, env: { CARGO_TARGET_DIR: join(folder, 'target'), ...env } };
  forgetOwnCrates(join(options.env.CARGO_TARGET_DIR, profile === 'dev' ? 'debug' : profile, '.fingerprint'));

  for (const [tool, message] of [['clang', /need clang/], ['node', /`node` is not on PATH/]] as const) {
    const { stderr } = spawnSync('cargo', args, { ...options, env: { ...options.env, PATH: pathWithout(tool, folder) } });
    ok(!existsSync(join(root, 'bin/heddle')), `a binary was installed without ${tool}`);
    match(String(stderr), message);
    console.log(`ok: without ${tool}, the install stops and names it`);
  }
  execFileSync('cargo', args, { ...options, stdio: 'inherit' });
}

/** Or cargo would take those that were built from the checkout, and run no build script. */
function forgetOwnCrates(fingerprints: string): void {
  const own = existsSync(fingerprints) ? readdirSync(fingerprints).filter((name) => name.startsWith('heddle-')) : [];
  for (const name of own) rmSync(join(fingerprints, name), { recursive: true });
}

/** A folder of links to every program on PATH but one. */
function pathWithout(tool: string, folder: string): string {
  const [links, seen] = [mkdtempSync(join(folder, 'path-')), new Set([tool])];
  for (const place of (process.env.PATH ?? '').split(':').filter(existsSync)) {
    for (const name of readdirSync(place).filter((name) => !seen.has(name))) {
      symlinkSync(join(place, name), join(links, name));
      seen.add(name);
    }
  }
  return links;
}
