import { useEffect, useState } from 'react';
import { recountInMs } from '../history/covered';
import { useRoute } from '../state/location';
import { whenQuery } from '../state/route';
import { appNow, isPassing, sleep, toProblem } from './client';
import { applyEvent, type Graph } from './graph';
import { useResting } from './hooks';
import type { Problem, WatchEvent } from './types';
import { fetchView, watchView, type Transport } from './watch';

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
        const wait = graph && recountInMs(graph.summary, appNow());
        if (wait === undefined) return;
        await sleep(wait, controller.signal);
        if (!controller.signal.aborted) void fetchOnce();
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
