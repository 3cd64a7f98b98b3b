import { useEffect, useState } from 'react';

import { request, toProblem } from '../api/client';
import { readEvents } from '../api/events';
import type { LogEvent, LogLine } from '../api/types';

/** Older lines leave the screen beyond either of these. */
const MOST_LINES = 10_000;
const MOST_CHARACTERS = 8_000_000;
const PAINT_MS = 100;

export interface Log {
  lines: LogLine[];
  /** How many lines came before the first of `lines`. */
  dropped: number;
  state: 'opening' | 'open' | 'ended' | 'failed';
  message?: string;
}

const OPENING: Log = { lines: [], dropped: 0, state: 'opening' };

function withLines(log: Log, added: LogLine[]): Log {
  const lines = log.lines.concat(added);
  let characters = 0;
  const first = lines.findLastIndex(
    ({ text }, index) => (characters += text.length) > MOST_CHARACTERS || lines.length - index > MOST_LINES,
  );
  return { ...log, lines: lines.slice(first + 1), dropped: log.dropped + first + 1 };
}

/** Reads the stream at `path`, and starts over when that or `attempt` changes. */
export function useLog(path: string | undefined, attempt: number): Log {
  const key = `${attempt} ${path ?? ''}`;
  const [shown, setShown] = useState({ key, log: OPENING });
  useEffect(() => {
    if (path === undefined) return;
    const controller = new AbortController();
    let [log, waiting] = [OPENING, [] as LogLine[]];
    let timer: number | undefined;
    const update = (change: Partial<Log> = {}) => {
      clearTimeout(timer);
      [log, waiting, timer] = [{ ...withLines(log, waiting), ...change }, [], undefined];
      if (!controller.signal.aborted) setShown({ key, log });
    };
    const onData = (json: unknown) => {
      const event = json as LogEvent;
      if (event.type === 'end') update({ state: 'ended', message: event.reason });
      else if (event.type === 'error') update({ state: 'failed', message: event.detail });
      // A hidden page's timers are slowed, and its lines must not pile up meanwhile.
      else if (waiting.push(...event.lines) > MOST_LINES) update();
      else timer ??= window.setTimeout(() => update(), PAINT_MS);
    };
    const read = async () => {
      const response = await request(path, { signal: controller.signal });
      update({ state: 'open' });
      await readEvents(response, onData);
      if (log.state === 'open') throw new Error('the stream was cut off');
    };
    read().catch((error: unknown) => update({ state: 'failed', message: toProblem(error).detail }));
    return () => controller.abort();
  }, [path, key]);
  return shown.key === key ? shown.log : OPENING;
}
