// Builds a release, installs each of its forms in an empty folder outside the checkout, and maps a lab host with it.
// As root: npx tsx bench/install/run.ts [--profile release|dev] [--folder DIR] [STEP]...
// With --folder, what was built is kept, so that the steps can be run apart.

import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { cleanUp, logTails, onCleanup } from '../../tests/harness/index.ts';
import { buildRelease, installFromGit } from './build.ts';
import { tryOnLab } from './forms.ts';

const STEPS = { release: buildRelease, git: installFromGit, lab: tryOnLab };

const options = { profile: { type: 'string', default: 'release' }, folder: { type: 'string' } } as const;
const { values, positionals } = parseArgs({ options, allowPositionals: true });
const unknown = positionals.find((step) => !(step in STEPS));
if (unknown) throw new Error(`the steps are ${Object.keys(STEPS).join(', ')}, not '${unknown}'`);

const folder = resolve(values.folder ?? mkdtempSync('/var/tmp/heddle-install.'));
mkdirSync(folder, { recursive: true });
if (!values.folder) onCleanup(() => rmSync(folder, { recursive: true }));
try {
  for (const [name, step] of Object.entries(STEPS)) {
    if (positionals.length === 0 || positionals.includes(name)) await step(folder, values.profile);
  }
} catch (error) {
  console.error(logTails(30));
  throw error;
} finally {
  await cleanUp();
}
