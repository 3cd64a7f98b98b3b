import { useEffect, useState, useSyncExternalStore } from 'react';

import { useRoute } from '../state/location';
import { getJson, isPassing, sleep, toProblem } from './client';
import { applyEvent, type Graph } from './graph';
import type { Problem, WatchEvent } from './types';
import { fetchView, watchView, type Transport } from './watch';

function onVisibilityChange(notify: () => void) {
  document.addEventListener('visibilitychange', notify);
  return () => document.removeEventListener('visibilitychange', notify);
}

/** Hidden tabs rest too: a browser has only six HTTP/1 connections to share among them. */
function useResting(): boolean {
  const hidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);
  return useRoute().paused || hidden;
}

export interface Resource<T> {
  data?: T;
  problem?: Problem;
}

/** Fetches `path` again and again. The last good reply outlives a failure. While paused, a path is fetched once. */
export function useResource<T>(path: string | undefined, everyMs: number): Resource<T> {
  const [state, setState] = useState<Resource<T> & { path?: string }>({});
  const resting = useResting();
  const frozen = resting && state.path === path;
  useEffect(() => {
    if (path === undefined || frozen) return;
    const controller = new AbortController();
    const active = () => !controller.signal.aborted;
    void (async () => {
      while (active()) {
        try {
          setState({ path, data: await getJson<T>(path, controller.signal) });
        } catch (error) {
          if (!active()) return;
          const problem = toProblem(error);
          setState((last) => ({ path, problem, data: last.path === path ? last.data : undefined }));
          // What has gone may come back, as after a restart of the app, but seldom does.
          if (!isPassing(problem)) await sleep(10_000, controller.signal);
        }
        await sleep(everyMs, controller.signal);
      }
    })();
    return () => controller.abort();
  }, [path, everyMs, frozen]);
  return state.path === path ? state : {};
}

export interface LiveView {
  /** The last good graph of this view; it may answer an earlier query. */
  graph?: Graph;
  /** The view and query that `graph` answers. */
  key: string;
  current: boolean;
  transport?: Transport;
  /** The app cannot be reached, and is being tried again. */
  outage?: Problem;
  /** The app refused the request. */
  refusal?: Problem;
}

interface Received {
  view: string;
  key: string;
  graph: Graph;
  transport: Transport;
}

export function useLiveView(view: string | undefined, query: string): LiveView {
  const key = `${view ?? ''}?${query}`;
  const [received, setReceived] = useState<Received>();
  const [failure, setFailure] = useState<{ key: string; problem: Problem }>();
  const resting = useResting();
  const current = received?.key === key;
  const frozen = resting && current;

  useEffect(() => {
    if (view === undefined || frozen) return;
    const controller = new AbortController();
    let graph: Graph | undefined;
    const onEvent = (event: WatchEvent, transport: Transport) => {
      if (controller.signal.aborted) return;
      graph = applyEvent(graph, event);
      setReceived({ view, key, graph, transport });
      setFailure(undefined);
    };
    const onProblem = (problem: Problem) => {
      if (!controller.signal.aborted) setFailure({ key, problem });
    };
    if (resting) {
      fetchView(view, query, controller.signal).then(
        (event) => onEvent(event, 'polling'),
        (error: unknown) => onProblem(toProblem(error)),
      );
    } else {
      void watchView(view, query, { onEvent, onProblem }, controller.signal);
    }
    return () => controller.abort();
  }, [view, query, key, resting, frozen]);

  const problem = failure?.key === key ? failure.problem : undefined;
  const shown = received?.view === view ? received : undefined;
  return {
    graph: shown?.graph,
    key: shown?.key ?? key,
    current,
    transport: shown?.transport,
    ...(problem && (isPassing(problem) ? { outage: problem } : { refusal: problem })),
  };
}
