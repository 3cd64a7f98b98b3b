import { spawn } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onCleanup } from './cleanup.ts';

export const REPO = fileURLToPath(new URL('../..', import.meta.url)).replace(/\/$/, '');
export const LAB = join(REPO, 'tests/lab/lab');
/** Loaded on every node. It serves `ok` from /www, and by default sleeps until told to stop. */
export const BUSYBOX = 'lab.test/busybox:1';

export type Profile = 'legacy' | 'modern' | 'docker' | 'hub';

export interface RunOptions {
  input?: string;
  env?: Record<string, string>;
  cwd?: string;
  /** Another lab's folder, from `startLab`. */
  state?: string;
}

export interface Outcome {
  code: number | null;
  stdout: string;
  stderr: string;
}

/** A command's words, then perhaps options. */
export type Words = string[] | [...string[], RunOptions];

export function splitWords(words: Words): [string[], RunOptions] {
  const last = words.at(-1);
  return [[...words].filter((word) => typeof word === 'string'), typeof last === 'object' ? last : {}];
}

/** The lab's folder, or a path in it. Every host sees it at the same place. */
export function labPath(...parts: string[]): string {
  const state = process.env.LAB_STATE;
  if (!state) throw new Error('no lab: set LAB_STATE, or call useLab()');
  return join(state, ...parts);
}

/** A new folder that every host sees and that goes with the lab. */
export function scratch(): string {
  return mkdtempSync(labPath('tmp-'));
}

export function profileOf(state = labPath()): Profile | undefined {
  try {
    return readFileSync(join(state, 'profile'), 'utf8').trim() as Profile;
  } catch {
    return undefined;
  }
}

/** `node1`, `node2`, ... */
export function nodes(state = labPath()): string[] {
  return readdirSync(state)
    .filter((name) => /^node\d$/.test(name))
    .sort();
}

export const address = (host: string) => (host === 'hub' ? '10.77.0.1' : `10.77.0.1${host.slice(-1)}`);
export const address6 = (host: string) => (host === 'hub' ? 'fd77::1' : `fd77::1${host.slice(-1)}`);

/** The words that run `argv` in a host. Variables go through `env`, since the lab drops some of the caller's. */
export function inHost(host: string, argv: string[], env: Record<string, string> = {}): string[] {
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return ['on', host, ...(variables.length > 0 ? ['env', ...variables] : []), ...argv];
}

function tryLab(argv: string[], { input, cwd = REPO, state = labPath() }: RunOptions): Promise<Outcome> {
  return new Promise((resolve, reject) => {
    const child = spawn(LAB, argv, { cwd, env: { ...process.env, LAB_STATE: state } });
    const output = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));
    }
    child.on('error', reject).on('close', (code) => resolve({ code, ...output }));
    // A command may finish without reading its input.
    child.stdin.on('error', () => {}).end(input);
  });
}

/** Runs the `lab` command and returns its trimmed output. Throws if it fails. */
export async function lab(...words: Words): Promise<string> {
  const [argv, options] = splitWords(words);
  const { code, stdout, stderr } = await tryLab(argv, options);
  if (code !== 0) throw new Error(`lab ${argv.join(' ')} exited with ${code}\n${(stdout + stderr).slice(-4000)}`);
  return stdout.trim();
}

/** Runs a command in a host and returns its trimmed output. Throws if it fails. */
export function on(host: string, ...words: Words): Promise<string> {
  const [argv, options] = splitWords(words);
  return lab(...inHost(host, argv, options.env), options);
}

/** The same for a command that may fail. */
export function tryOn(host: string, ...words: Words): Promise<Outcome> {
  const [argv, options] = splitWords(words);
  return tryLab(inHost(host, argv, options.env), options);
}

export function sh(host: string, script: string, options: RunOptions = {}): Promise<string> {
  return on(host, 'sh', '-ec', script, options);
}

/** Stops `kubelet`, `kube-proxy`, `dockerd`, `containerd` or `apiserver`. Returns a function that starts it again. */
export async function stopDaemon(host: string, name: string): Promise<() => Promise<void>> {
  const restore = onCleanup(() => lab('start', host, name));
  await lab('stop', host, name);
  return restore;
}

/** Brings up a lab of its own, until clean-up, and returns its folder for the `state` option. */
export async function startLab(profile: Profile, count = 2, state = unusedState()): Promise<string> {
  onCleanup(() => lab('down', { state }));
  await lab('up', profile, String(count), { state });
  return state;
}

/** Makes a lab current: the one in LAB_STATE if it has this profile, or else a new one that clean-up takes down. */
export async function useLab(profile: Profile, count = 2): Promise<string> {
  const given = process.env.LAB_STATE;
  const found = given && profileOf(given);
  if (given && found === profile) return given;
  return (process.env.LAB_STATE = await startLab(profile, count, given && !found ? given : undefined));
}

/** Beside LAB_STATE, so that whoever chose that can find and remove what a killed run left. */
function unusedState(): string {
  return `${process.env.LAB_STATE || '/var/tmp/heddle-lab'}-${Math.random().toString(36).slice(2, 6)}`;
}
