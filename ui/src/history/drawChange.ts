// A change on the map has a sign and a line style as well as a colour.

import { grown, type Box } from '../geometry';
import { NAMED_FROM } from '../map/cards';
import { roundedBox } from '../map/glyphs';
import type { Colour, Shape } from '../map/marks';
import type { Pen } from '../map/pen';
import type { Change } from './diff';

export const CHANGE_LOOKS: Record<Change, Pick<Shape, 'dash'> & { stroke: Colour; label: string }> = {
  added: { stroke: 'ok', label: '+ added' },
  removed: { stroke: 'muted', label: '− removed', dash: [3, 4] },
  changed: { stroke: 'accent', label: '~ changed' },
};

/** Goes over a card that is already drawn. */
export function drawChange(pen: Pen, change: Change, box: Box): void {
  const { k } = pen.camera;
  const { stroke, dash, label } = CHANGE_LOOKS[change];
  const d = roundedBox(grown(box, 1), 9 * k + 1);
  if (change === 'removed') pen.add({ d, fill: 'canvas', alpha: 0.55 });
  pen.add({ d, stroke, dash, width: k < NAMED_FROM ? 1 : 1.5 });
  // From afar, signs would cover the cards.
  if (k < NAMED_FROM) return;

  const worded = k >= 0.72;
  const text = worded ? label : label.charAt(0);
  const font = { size: 10, weight: 700 };
  const w = pen.measure(text, font) + 8;
  const tab = { x: worded ? box.x + 8 : box.x - w + 3, y: worded ? box.y - 9 : box.y + box.h / 2 - 6.5, w, h: 13 };
  pen.written.take(tab);
  pen.add({ d: roundedBox(tab, 4), fill: stroke }, { text, x: tab.x + 4, y: tab.y + 7, ...font, fill: 'surface' });
}
