import { expect, test } from 'vitest';

import { visible } from '../format';
import { toSvg, type Palette } from '../map/marks';
import { toCsv } from './csv';

test.each([
  ['=1+1', `"'=1+1"`],
  [' @SUM(A1)', `"' @SUM(A1)"`],
  ['\t+1', `"'\t+1"`],
  ['-x', `"'-x"`],
  ['a "b",\nc', '"a ""b"",\nc"'],
  [-1, '-1'],
  [undefined, ''],
])('CSV writes %j as %j', (value, field) => {
  expect(toCsv([value], { name: (cell) => cell })).toBe(`\uFEFFname\r\n${field}\r\n`);
});

test('SVG keeps markup as text', () => {
  const label = { text: '</text><script>&', x: 0, y: 0, size: 10, weight: 400, fill: 'text' } as const;
  expect(toSvg([label], { w: 1, h: 1 }, { text: '#000' } as Palette)).toContain(
    '>&#60;/text&#62;&#60;script&#62;&#38;</text>',
  );
});

test('control characters and overrides are spelled out, and other scripts are left alone', () => {
  expect(visible('a\u202Eb\u0000c\uD800 שלום 🧵')).toBe('a<U+202E>b<U+0000>c<U+D800> שלום 🧵');
});
