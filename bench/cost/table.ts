// The results as Markdown.

import { amount, isMet, type Row } from './results.ts';

export function table(rows: Row[]): string {
  const lines = rows.map((row, index) => {
    const { workload, measure, unit, heddle, scope, all } = row;
    const [least, most] = [Math.min(...all), Math.max(...all)];
    return [
      workload === rows[index - 1]?.workload ? '' : workload,
      measure,
      amount(heddle, unit),
      least === most ? '' : `${amount(least)} to ${amount(most)}`,
      scope === undefined ? '' : amount(scope, unit),
      scope && heddle > 0 && unit !== '' ? amount(scope / heddle, '×') : '',
      verdict(row),
    ];
  });
  const head = ['Workload', 'Measure', 'Heddle', 'Range', 'Scope', 'Scope ÷ Heddle', 'Target'];
  return [head, head.map(() => '---'), ...lines].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function verdict(row: Row): string {
  const { target, unit } = row;
  if (!target) return '';
  const met = isMet(row);
  const outcome = met === undefined ? '' : met ? ': met' : ': **missed**';
  if ('atMost' in target) return `≤ ${amount(target.atMost, unit)}${outcome}`;
  if ('atLeast' in target) return `≥ ${amount(target.atLeast, unit)}${outcome}`;
  return `${target.timesLess}×${outcome}`;
}
