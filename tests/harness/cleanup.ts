const pending: (() => Promise<void>)[] = [];

/**
 * Registers a step for `cleanUp`, which Vitest calls at the end of each file.
 * Returns a function that takes the step early; it runs once either way.
 */
export function onCleanup(step: () => unknown): () => Promise<void> {
  let taken: Promise<void> | undefined;
  const once = () => (taken ??= (async () => void (await step()))());
  pending.push(once);
  return once;
}

/** Undoes everything, newest first. One failure does not stop the rest. */
export async function cleanUp(): Promise<void> {
  const failures: unknown[] = [];
  for (let step; (step = pending.pop());) await step().catch((error: unknown) => failures.push(error));
  if (failures.length > 0) throw new AggregateError(failures, `clean-up failed: ${failures.join('\n')}`);
}
