// The results as an SVG: each of Heddle's figures as a share of Scope's, or without one, of its limit.

import { amount, type Row } from './results.ts';

const [WIDTH, LEFT, BARS, LINE] = [900, 190, 420, 20];
const COLOURS = { heddle: '#1769aa', whole: '#d5d9de', target: '#b3261e', text: '#1f2328' };

interface Bar {
  row: Row;
  whole: number;
  caption: string;
  /** Where the target lies, as a share of `whole`. */
  mark?: number;
}

export function plot(rows: Row[]): string {
  const against = rows.flatMap((row): Bar[] => {
    if (!row.scope || row.unit === '') return [];
    const mark = row.target && 'timesLess' in row.target ? 1 / row.target.timesLess : undefined;
    return [{ row, whole: row.scope, caption: `Scope ${amount(row.scope, row.unit)}`, mark }];
  });
  const limited = rows.flatMap((row): Bar[] => {
    const whole = row.target && 'atMost' in row.target ? row.target.atMost : 0;
    return whole > 0 && !row.scope ? [{ row, whole, caption: `limit ${amount(whole, row.unit)}`, mark: 1 }] : [];
  });

  const shapes: string[] = [];
  let y = 0;
  const panels = { 'Heddle (blue) against Scope (grey); red marks the target': against, 'Heddle (blue) against its limits': limited };
  for (const [title, bars] of Object.entries(panels).filter(([, bars]) => bars.length > 0)) {
    shapes.push(text(12, (y += 1.6 * LINE), title, 'font-size="15" font-weight="bold"'));
    for (const [index, bar] of bars.entries()) {
      const { workload } = bar.row;
      if (workload !== bars[index - 1]?.row.workload) shapes.push(text(12, (y += 1.3 * LINE), workload, 'font-weight="bold"'));
      shapes.push(...draw(bar, (y += LINE)));
    }
  }
  const size = `width="${WIDTH}" height="${y + LINE}"`;
  const open = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="12" fill="${COLOURS.text}">`;
  return [open, `<rect ${size} fill="#fff"/>`, ...shapes, '</svg>\n'].join('\n');
}

function draw({ row, whole, caption, mark }: Bar, y: number): string[] {
  const scale = BARS / Math.max(whole, row.heddle);
  const box = (x: number, width: number, fill: string, reach = 0) =>
    `<rect x="${(LEFT + x).toFixed(1)}" y="${y - 11 - reach}" width="${width.toFixed(1)}" height="${14 + 2 * reach}" fill="${fill}"/>`;
  return [
    text(LEFT - 8, y, row.measure, 'text-anchor="end"'),
    box(0, whole * scale, COLOURS.whole),
    box(0, Math.max(1, row.heddle * scale), COLOURS.heddle),
    ...(mark ? [box(mark * whole * scale, 1.5, COLOURS.target, 2)] : []),
    text(LEFT + BARS + 10, y, amount(row.heddle, row.unit), `fill="${COLOURS.heddle}" font-weight="bold"`),
    text(LEFT + BARS + 100, y, caption),
  ];
}

function text(x: number, y: number, content: string, attributes = ''): string {
  const escaped = content.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
  return `<text x="${x}" y="${y}"${attributes && ` ${attributes}`}>${escaped}</text>`;
}
