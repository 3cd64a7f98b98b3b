// A shape for each kind and a sign for each state, in a square from -10 to 10.

import type { Condition, Kind, Node, Severity } from '../api/types';
import type { Box } from '../geometry';
import { HUES, round, type Colour, type Shape } from './marks';

const OUTLINES: Record<Kind, string> = {
  process: 'M-8 0a8 8 0 1 0 16 0a8 8 0 1 0-16 0z',
  container: 'M-6-8h12a2 2 0 0 1 2 2v12a2 2 0 0 1-2 2h-12a2 2 0 0 1-2-2v-12a2 2 0 0 1 2-2z',
  image: 'M0-9.5 9.5 0 0 9.5-9.5 0z',
  pod: 'M0-9.5 8.3-4.75v9.5L0 9.5-8.3 4.75v-9.5z',
  workload: 'M0-9.2 9.2-2.5 5.7 8.3H-5.7L-9.2-2.5z',
  service: 'M-9-7.5H3L9.5 0 3 7.5H-9L-6 0z',
  namespace: 'M-9-8h6.5l2.5 3h9v13h-18z',
  host: 'M-9.5-7.5h19v13h-19zM-5 9h10',
  outside: 'M-5 7a4.8 4.8 0 0 1-1-9.5a6.2 6.2 0 0 1 12 0a4.8 4.8 0 0 1-1 9.5z',
  group: 'M-8.5-4.5h13.5v13h-13.5zM-4.5-8.5h13.5v13',
};

const SIGNS: Record<Condition, string> = {
  ok: '',
  stopped: 'M-2-3v6M2-3v6',
  pending: 'M0-4v4.2l3 1.8',
  failing: 'M-2.8-2.8l5.6 5.6M2.8-2.8l-5.6 5.6',
};

export interface Glyph {
  kind: Kind;
  condition: Condition;
  hue: Colour;
}

export function hueOf(name: string | undefined): Colour {
  let hash = 0;
  for (const character of name?.slice(0, 64) ?? '') hash = (hash * 196 + character.charCodeAt(0)) % 65_521;
  return HUES[hash % HUES.length] ?? 'accent';
}

export function glyphOf({ kind, condition, namespace, name }: Node): Glyph {
  const hue = kind === 'outside' ? 'muted' : hueOf(kind === 'group' || kind === 'namespace' ? name : namespace);
  return { kind, condition, hue };
}

export function colourOf({ condition, hue }: Glyph): Colour {
  return ({ ok: hue, stopped: 'muted', pending: 'warning', failing: 'error' } as const)[condition];
}

export function glyphShapes(glyph: Glyph, at: Shape['at'], alpha = 1): Shape[] {
  const colour = colourOf(glyph);
  const [d, sign] = [OUTLINES[glyph.kind], SIGNS[glyph.condition]];
  const solid = glyph.condition === 'failing';
  // The back sheet of a group is an open line, and takes no fill.
  const body = d.slice(0, d.indexOf('z') + 1);
  const signAt = at && glyph.kind === 'group' ? { ...at, x: at.x - 1.75 * at.scale, y: at.y + 2 * at.scale } : at;
  return [
    { d: body, at, fill: colour, alpha: alpha * (solid ? 1 : glyph.condition === 'stopped' ? 0.05 : 0.2) },
    { d, at, stroke: colour, width: 1.6, alpha },
    ...(sign ? [{ d: sign, at: signAt, stroke: solid ? 'surface' : colour, width: 1.7, alpha } as const] : []),
  ];
}

/** The sign of a finding: an octagon for an error, a triangle for a warning, a disc for a note. */
export function badgeShapes(severity: Severity, at: Shape['at'], alpha = 1): Shape[] {
  const [d, fill, sign] = (
    {
      error: ['M-3.7-9h7.4L9-3.7v7.4L3.7 9h-7.4L-9 3.7v-7.4z', 'error', 'M0-4.5v5M0 4.4v.1'],
      warning: ['M0-9.5 10 8H-10z', 'caution', 'M0-2.8v4M0 4.7v.1'],
      info: [OUTLINES.process, 'muted', 'M0-3.8v.1M0-.4v4.4'],
    } as const
  )[severity];
  return [
    { d, at, fill, stroke: fill, alpha },
    { d: sign, at, stroke: 'surface', width: 2.2, alpha },
  ];
}

export function roundedBox({ x, y, w, h }: Box, radius: number): string {
  const r = round(Math.min(radius, w / 2, h / 2));
  const [across, down] = [round(w - 2 * r), round(h - 2 * r)];
  const corner = (dx: number, dy: number) => `a${r} ${r} 0 0 1 ${dx} ${dy}`;
  const top = `M${round(x + r)} ${round(y)}h${across}${corner(r, r)}`;
  return `${top}v${down}${corner(-r, r)}h${-across}${corner(-r, -r)}v${-down}${corner(r, -r)}z`;
}
