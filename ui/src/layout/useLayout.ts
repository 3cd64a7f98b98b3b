import { useEffect, useRef, useState } from 'react';

import type { Graph } from '../api/graph';
import { layoutWorker } from '../workers';
import { layoutInput, type Layout } from './model';

interface Outcome {
  key?: string;
  layout?: Layout;
  error?: Error;
}

/** Lays a graph out afresh when `key` changes, and otherwise fits its changes in. */
export function useLayout(structure: Graph['structure'], key: string): Outcome {
  const [outcome, setOutcome] = useState<Outcome>({});
  const last = useRef<Outcome>({});
  const queue = useRef(Promise.resolve());

  useEffect(() => {
    let superseded = false;
    // One at a time, since each builds on the last; those superseded while they wait are skipped.
    queue.current = queue.current.then(async () => {
      if (superseded) return;
      const continues = last.current.key === key && Boolean(last.current.layout);
      try {
        last.current = { key, layout: await layoutWorker.call({ input: layoutInput(structure), continues }) };
      } catch (error) {
        last.current = { key, error: error as Error };
      }
      setOutcome(last.current);
    });
    return () => {
      superseded = true;
    };
  }, [structure, key]);

  return outcome.key === key ? outcome : {};
}
