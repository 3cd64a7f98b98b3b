// Builds a release, installs each of its forms in an empty folder outside the checkout, and maps a lab host with it.
// As root: npx tsx bench/install/run.ts [--profile release|dev] [--folder DIR] [--form NAME]... [STEP]...
// With --folder, what was built is kept, so that the steps can be run apart.

import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { cleanUp, logTails, onCleanup } from '../../tests/harness/index.ts';
import { buildRelease, installFromGit } from './build.ts';
import { tryOnLab } from './forms.ts';

const options = {
  profile: { type: 'string', default: 'release' },
  folder: { type: 'string' },
  form: { type: 'string', multiple: true },
} as const;
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const STEPS = {
  release: (folder: string) => buildRelease(folder, values.profile),
  git: (folder: string) => installFromGit(folder, values.profile),
  lab: (folder: string) => tryOnLab(folder, values.form),
};
const unknown = positionals.find((step) => !(step in STEPS));
if (unknown) throw new Error(`the steps are ${Object.keys(STEPS).join(', ')}, not '${unknown}'`);

const folder = resolve(values.folder ?? mkdtempSync('/var/tmp/heddle-install.'));
mkdirSync(folder, { recursive: true });
if (!values.folder) onCleanup(() => rmSync(folder, { recursive: true }));
try {
  for (const [name, step] of Object.entries(STEPS)) {
    if (positionals.length === 0 || positionals.includes(name)) await step(folder);
  }
} catch (error) {
  console.error(logTails(30));
  throw error;
} finally {
  await cleanUp();
}
