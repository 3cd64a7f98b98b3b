import { useEffect, useState, useSyncExternalStore } from 'react';

import { useRoute } from '../state/location';
import { whenQuery } from '../state/route';
import { getJson, inCluster, isPassing, sleep, toProblem, withQuery } from './client';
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

/** Fetches a path again and again. The last good reply outlives a failure. While paused, a path is fetched once. */
export function useResource<T>(asked: string | undefined, everyMs: number): Resource<T> {
  const { cluster } = useRoute();
  const path = asked && inCluster(asked, cluster);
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

/** As `useResource`, but when only `when` changes, the last reply stays until the next is in, and is not `settled`. */
export function useMovingResource<T>(path: string | undefined, when: string, everyMs: number) {
  const { data, problem } = useResource<T>(path && withQuery(path, when), everyMs);
  const [last, setLast] = useState<{ path?: string; data?: T }>({});
  const settled = Boolean(data ?? problem);
  if (settled && (last.path !== path || last.data !== data)) setLast({ path, data });
  return { data: settled || last.path !== path ? data : last.data, problem, settled };
}

/** Reads `path` at the moment or over the window on screen, or else `at` another moment. */
export function useTimedResource<T>(path: string, everyMs: number, at?: string) {
  const route = useRoute();
  const when = whenQuery(at ? { ...route, at, since: '' } : route);
  return useMovingResource<T>(path, when, when ? 60_000 : everyMs);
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
  when: string;
  graph: Graph;
  transport: Transport;
}

export function useLiveView(view: string | undefined, query: string): LiveView {
  const key = `${view ?? ''}?${query}`;
  const when = whenQuery(useRoute());
  const [received, setReceived] = useState<Received>();
  const [failure, setFailure] = useState<{ key: string; when: string; problem: Problem }>();
  const resting = useResting();
  const current = received?.key === key && received.when === when;
  const frozen = resting && current;

  useEffect(() => {
    if (view === undefined || frozen) return;
    const controller = new AbortController();
    let graph: Graph | undefined;
    const onEvent = (event: WatchEvent, transport: Transport) => {
      if (controller.signal.aborted) return;
      graph = applyEvent(graph, event);
      setReceived({ view, key, when, graph, transport });
      setFailure(undefined);
    };
    const onProblem = (problem: Problem) => {
      if (!controller.signal.aborted) setFailure({ key, when, problem });
    };
    const fetchOnce = async () => {
      try {
        onEvent(await fetchView(view, [query, when].filter(Boolean).join('&'), controller.signal), 'polling');
      } catch (error) {
        const problem = toProblem(error);
        onProblem(problem);
        await sleep(3000, controller.signal);
        if (isPassing(problem) && !controller.signal.aborted) void fetchOnce();
      }
    };
    if (resting || when) {
      void fetchOnce();
    } else {
      void watchView(view, query, { onEvent, onProblem }, controller.signal);
    }
    return () => controller.abort();
  }, [view, query, key, when, resting, frozen]);

  const problem = failure?.key === key && failure.when === when ? failure.problem : undefined;
  // Another moment's graph must not stand in for one that cannot be read.
  const shown = received?.view === view && (!problem || received?.when === when) ? received : undefined;
  return {
    graph: shown?.graph,
    key: shown?.key ?? key,
    current,
    transport: shown?.transport,
    ...(problem && (isPassing(problem) ? { outage: problem } : { refusal: problem })),
  };
}
