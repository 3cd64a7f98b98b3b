import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import type { Readable } from 'node:stream';
import { onCleanup } from './cleanup.ts';
import { eventually, type Patience } from './eventually.ts';
import { inHost, LAB, labPath, REPO, splitWords, type Words } from './lab.ts';

/** A process in a lab host. */
export interface Process {
  /** As its host sees it, and so as the map does. */
  pid: number;
  /** As the test sees it, for /proc. */
  machinePid: number;
  /** Its exit code, or the signal that ended it. */
  exited: Promise<number | NodeJS.Signals>;
  running(): boolean;
  /** Its output so far, both streams. */
  log(): string;
  waitForLog(pattern: RegExp, patience?: Patience): Promise<RegExpMatchArray>;
  signal(name: NodeJS.Signals): void;
  /** Signals it and waits for its end; kills it after 20 seconds. */
  stop(name?: NodeJS.Signals): Promise<number | NodeJS.Signals>;
}

const started: { label: string; log: () => string }[] = [];

/** The end of every log, to explain a failure. */
export function logTails(lines = 15): string {
  return started
    .map(({ label, log }) => ({ label, tail: log().trimEnd().split('\n').slice(-lines).join('\n') }))
    .filter(({ tail }) => tail !== '')
    .map(({ label, tail }) => `--- ${label}\n${tail}`)
    .join('\n');
}

/** Starts a process in a host. Clean-up stops it. */
export async function start(host: string, ...words: Words): Promise<Process> {
  const [argv, { env, cwd = REPO, state = labPath() }] = splitWords(words);
  const label = `${host}-${basename(argv[0] ?? '')}-${process.pid}-${started.length}`;
  const path = join(state, 'log', `${label}.log`);
  const log = () => readFileSync(path, 'utf8');
  started.push({ label, log });

  const file = openSync(path, 'w');
  const announced = ['sh', '-c', 'echo $$ >&3; read -r _; exec "$@" 3>&- </dev/null', 'sh', ...argv];
  const nsenter = spawn(LAB, inHost(host, announced, env), {
    cwd,
    env: { ...process.env, LAB_STATE: state },
    stdio: ['pipe', file, file, 'pipe'],
  });
  closeSync(file);
  let running = true;
  const exited = once(nsenter, 'exit').then(([code, signal]) => {
    running = false;
    return (code ?? signal) as number | NodeJS.Signals;
  });

  // The shell waits on its input, so that even a short-lived command is still there to be identified.
  const announcement = await Promise.race([once(nsenter.stdio[3] as Readable, 'data'), exited]);
  if (!Array.isArray(announcement)) throw new Error(`cannot start ${argv.join(' ')} on ${host}: ${log()}`);
  const machinePid = Number(readFileSync(`/proc/${nsenter.pid}/task/${nsenter.pid}/children`, 'utf8'));
  if (!(machinePid > 0)) throw new Error(`lost track of ${argv.join(' ')} on ${host}`);
  nsenter.stdin?.end();

  const signal = (name: NodeJS.Signals) => {
    if (!running) return;
    try {
      process.kill(machinePid, name);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
    }
    // nsenter stops when its child does, and must be woken to notice anything more.
    if (name !== 'SIGSTOP') nsenter.kill('SIGCONT');
  };
  const stop = (name: NodeJS.Signals = 'SIGTERM') => {
    signal(name);
    const impatience = setInterval(() => signal('SIGKILL'), 20_000);
    return exited.finally(() => clearInterval(impatience));
  };
  const waitForLog = (pattern: RegExp, patience?: Patience) =>
    eventually(() => {
      const match = log().match(pattern);
      if (!match) throw new Error(`${label} has not logged ${pattern}:\n${log().slice(-2000)}`);
      return match;
    }, patience);

  onCleanup(stop);
  return {
    pid: Number(String(announcement[0])),
    machinePid,
    exited,
    running: () => running,
    log,
    waitForLog,
    signal,
    stop,
  };
}
