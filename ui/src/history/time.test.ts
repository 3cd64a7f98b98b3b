import { expect, test } from 'vitest';

import { parseTime } from './time';

test('times are read as the app reads them', () => {
  const read = (text: string) => parseTime(text, 10_000_000);
  expect(['1h30m', '90', '1970-01-01T01:00:01+01:00'].map(read)).toEqual([4_600_000, 90_000, 1000]);
  expect(['', 'May 5', '2026-01-01T00:00:00', '9'.repeat(30), `${'9'.repeat(30)}d`].map(read)).toEqual(
    Array(5).fill(NaN),
  );
});
