import { setTimeout as sleep } from 'node:timers/promises';

export { sleep };

export interface Patience {
  /** Milliseconds. */
  timeout?: number;
  interval?: number;
}

/** Retries `check` until it neither throws nor returns `false`, and returns its value. Gives up with the last failure. */
export async function eventually<T>(
  check: () => T | Promise<T>,
  { timeout = Number(process.env.LAB_PATIENCE ?? 120) * 1000, interval = 500 }: Patience = {},
): Promise<T> {
  const deadline = Date.now() + timeout;
  const refused = new Error(`this stayed false: ${check.toString()}`);
  for (;;) {
    let failure: unknown = refused;
    try {
      const value = await check();
      if (value !== false) return value;
    } catch (error) {
      failure = error;
    }
    if (Date.now() >= deadline) {
      if (failure instanceof Error) failure.message = `still failing after ${timeout / 1000} s: ${failure.message}`;
      throw failure;
    }
    await sleep(interval);
  }
}
