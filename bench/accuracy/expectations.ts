// A small run of the benchmark, as tests.

import { beforeAll, expect, test } from 'vitest';
import { measure } from './measure.ts';
import type { Scenario } from './scenario.ts';

/** `paths` lists each path, and whether its client can be told without eBPF. */
export function testAccuracy(scenario: () => Promise<Scenario>, paths: Record<string, boolean>): void {
  let results: Awaited<ReturnType<typeof measure>>;
  beforeAll(async () => {
    results = await measure(await scenario(), { seed: 1, short: 2000, perSecond: 500 });
  });

  test('no edge is false, with eBPF or without', () => {
    expect([...results.on.byPath.keys()].sort()).toEqual(Object.keys(paths).sort());
    expect([...results.on.invented, ...results.on.coarse, ...results.off.invented]).toEqual([]);
  });

  test.each(Object.entries(paths))('%s: each client has its own edges, counts and bytes', (path, withoutEbpf) => {
    const [on, off] = [results.on.byPath.get(path), results.off.byPath.get(path)];
    if (!on || !off) throw new Error(`${path} was not measured`);
    expect(on.found).toBe(on.edges);
    expect(on.countError).toBeLessThanOrEqual(on.connections / 100);
    expect(on.byteError).toBeLessThanOrEqual(on.bytes / 100);
    if (withoutEbpf) {
      expect(off.found).toBe(off.edges);
      expect(off.countError).toBeLessThanOrEqual(off.connections / 100);
    }
  });
}
