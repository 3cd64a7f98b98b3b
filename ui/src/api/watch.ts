
import { getJson, isPassing, request, sleep, toProblem } from './client';
import { readEvents } from './events';
import type { Problem, View, WatchEvent } from './types';

export type Transport = 'stream' | 'polling';

export interface Watcher {
  onEvent: (event: WatchEvent, transport: Transport) => void;
  onProblem: (problem: Problem) => void;
}

/** A proxy that buffers the stream shows as silence: the app sends a snapshot at once, then every 10 seconds. */
const FIRST_EVENT_MS = 5_000;
const NEXT_EVENT_MS = 25_000;
const POLL_MS = 3_000;

export async function fetchView(view: string, query: string, signal: AbortSignal): Promise<WatchEvent> {
  return { type: 'snapshot', ...(await getJson<View>(`views/${view}?${query}`, signal)) };
}

/** Follows a view until `signal` aborts or the app refuses the request. Polls while the stream does not get through. */
export async function watchView(view: string, query: string, watcher: Watcher, signal: AbortSignal): Promise<void> {
  const active = () => !signal.aborted;
  let polls = 1;
  while (active()) {
    try {
      if (await stream(`views/${view}/watch?${query}`, watcher, signal)) {
        // Proxies cut idle and long streams; that is no outage.
        polls = 1;
        await sleep(300, signal);
        continue;
      }
      for (let left = polls; left > 0 && active(); left--) {
        watcher.onEvent(await fetchView(view, query, signal), 'polling');
        await sleep(POLL_MS, signal);
      }
      polls = Math.min(polls * 4, 64);
    } catch (error) {
      if (!active()) return;
      const problem = toProblem(error);
      watcher.onProblem(problem);
      if (!isPassing(problem)) return;
      polls = 1;
      await sleep(POLL_MS * (0.5 + Math.random() / 2), signal);
    }
  }
}

/** Reads the stream to its end, and tells whether it worked. Throws only if the app refused it. */
async function stream(path: string, watcher: Watcher, signal: AbortSignal): Promise<boolean> {
  const attempt = new AbortController();
  const cancel = () => attempt.abort();
  signal.addEventListener('abort', cancel);
  let timer = setTimeout(cancel, FIRST_EVENT_MS);
  let events = 0;
  const onData = (event: unknown) => {
    watcher.onEvent(event as WatchEvent, 'stream');
    events++;
  };
  try {
    const response = await request(path, { signal: attempt.signal, headers: { accept: 'text/event-stream' } });
    await readEvents(response, onData, () => {
      clearTimeout(timer);
      timer = setTimeout(cancel, events > 0 ? NEXT_EVENT_MS : FIRST_EVENT_MS);
    });
  } catch (error) {
    if (!isPassing(toProblem(error))) throw error;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener('abort', cancel);
  }
  const worked = events > 0 && !attempt.signal.aborted;
  cancel();
  return worked;
}
