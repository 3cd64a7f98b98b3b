// A node, in as much detail as the zoom leaves room for.

import { compact } from '../format';
import { clamp, grown, type Box } from '../geometry';
import { badgeShapes, colourOf, glyphShapes, roundedBox } from './glyphs';
import type { Colour } from './marks';
import type { Pen } from './pen';
import type { SceneNode } from './scene';

/** The scales from which a card has its name, and its caption too. */
export const NAMED_FROM = 0.34;
const CAPTIONED_FROM = 0.72;

export const DASHES = { stale: [5, 4], deduced: [1, 4], failing: [7, 5] };

export type Emphasis = 'selected' | 'lit' | 'plain' | 'dimmed';

export function troubleOf({ condition, severity }: SceneNode): Colour | undefined {
  if (condition === 'failing' || severity === 'error') return 'error';
  return severity === 'warning' ? 'warning' : undefined;
}

export function drawCard(pen: Pen, node: SceneNode, box: Box, emphasis: Emphasis): void {
  const { k } = pen.camera;
  const alpha = emphasis === 'dimmed' ? 0.42 : node.stale || node.condition === 'stopped' ? 0.7 : 1;
  const trouble = troubleOf(node);
  const d = roundedBox(box, 9 * k);
  const selected = emphasis === 'selected';
  if (selected) pen.add({ d: roundedBox(grown(box, 4), 9 * k + 4), fill: 'accent', alpha: 0.25 });

  if (k < NAMED_FROM) {
    const strength =
      trouble || emphasis === 'lit' || selected ? 0.95 : node.gauge ? 0.15 + 0.85 * node.gauge.share : 0.5;
    pen.add({
      d,
      fill: trouble === 'warning' ? 'caution' : (trouble ?? (node.gauge ? 'accent' : colourOf(node))),
      alpha: alpha * strength,
    });
  } else {
    const dash = node.stale ? DASHES.stale : node.unprobed ? DASHES.deduced : undefined;
    const stroke = selected || emphasis === 'lit' ? 'accent' : (trouble ?? (dash ? 'muted' : 'line-strong'));
    if (node.kind === 'group') {
      const sheet = roundedBox({ ...box, x: box.x + 3.5 * k, y: box.y + 3.5 * k }, 9 * k);
      pen.add({ d: sheet, fill: 'surface', stroke: 'line-strong', alpha });
    }
    pen.add({ d, fill: 'surface', alpha: emphasis === 'dimmed' ? 0.85 : 1 });
    if (node.condition === 'failing') pen.add({ d, fill: 'error', alpha: alpha * 0.08 });
    if (node.gauge) {
      const level = roundedBox({ ...box, w: Math.max(box.w * node.gauge.share, 2) }, 9 * k);
      if (node.gauge.share > 0.04) pen.add({ d: level, fill: 'accent', alpha: alpha * 0.17 });
    }
    pen.add({ d, stroke, width: selected ? 2 : dash ? 1.4 : 1, dash, alpha });
    drawContents(pen, node, box, alpha);
    pen.written.take(box);
  }
  if (node.severity && node.severity !== 'info' && k > 0.2) {
    const at = { x: box.x + box.w - 5 * k, y: box.y + 4 * k, scale: clamp(0.8 * k, 0.5, 1.2) };
    pen.add(...badgeShapes(node.severity, at, alpha));
  }
}

function drawContents(pen: Pen, node: SceneNode, box: Box, alpha: number): void {
  const { k } = pen.camera;
  const roomy = k >= CAPTIONED_FROM;
  const inset = roomy ? 21 * k : Math.max(8, 17 * k);
  const middle = box.y + box.h / 2;
  pen.add(...glyphShapes(node, { x: box.x + inset, y: middle, scale: Math.max(k * 1.05, 0.46) }, alpha));

  const x = box.x + inset * 1.85;
  let room = box.x + box.w - x - 7 * k;
  const half = (size: number) => Math.round(size * 2) / 2;
  const nameFont = { size: half(roomy ? Math.max(12.5 * k, 10.5) : clamp(21 * k, 9, 11.5)), weight: roomy ? 600 : 500 };
  const smallFont = { size: half(Math.max(10.5 * k, 9)), weight: 400 };
  const writeName = (y: number) => {
    pen.add({
      text: pen.fit(node.name, nameFont, room, node.kind === 'pod' || /\d$/.test(node.name) ? 0.3 : 0),
      x,
      y,
      ...nameFont,
      fill: 'text',
      alpha,
    });
  };
  const y = roomy ? middle + 8.5 * k : middle + 0.5;

  if (roomy) writeName(middle - 7 * k);
  // A folded group with no room for its caption still says how much it holds.
  const figure = node.gauge?.text ?? (node.kind === 'group' && !roomy && compact(node.members));
  if (figure && k > 0.5) {
    const font = { ...smallFont, weight: 600 };
    room -= pen.measure(figure, font);
    pen.add({ text: figure, x: x + room, y, ...font, fill: node.gauge ? 'accent' : 'muted', alpha });
    room -= 4;
  }
  if (!roomy) {
    writeName(y);
    return;
  }
  const fill = node.condition === 'failing' ? 'error' : 'muted';
  pen.add({ text: pen.fit(node.caption, smallFont, room), x, y, ...smallFont, fill, alpha });
}
