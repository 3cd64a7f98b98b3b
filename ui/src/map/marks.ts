// A picture is a list of marks, which can be painted on a canvas or written as SVG.

import type { Size } from '../geometry';

export const HUES = ['hue-0', 'hue-1', 'hue-2', 'hue-3', 'hue-4', 'hue-5'] as const;
const COLOURS = [
  ...HUES,
  ...(['canvas', 'surface', 'zone', 'line', 'line-strong', 'edge', 'text', 'muted'] as const),
  ...(['accent', 'ok', 'error', 'warning', 'caution'] as const),
];

/** The name of a CSS variable of the theme. */
export type Colour = (typeof COLOURS)[number];
export type Palette = Record<Colour, string>;

export function readPalette(): Palette {
  const style = getComputedStyle(document.documentElement);
  return Object.fromEntries(COLOURS.map((name) => [name, style.getPropertyValue(`--${name}`)])) as Palette;
}

export interface Shape {
  d: string;
  /** Moves and scales `d`, with its stroke. */
  at?: { x: number; y: number; scale: number };
  fill?: Colour;
  stroke?: Colour;
  width?: number;
  dash?: number[];
  alpha?: number;
}

export interface Label {
  text: string;
  /** Where its left end is, and its middle. */
  x: number;
  y: number;
  size: number;
  weight: number;
  fill: Colour;
  alpha?: number;
}

export type Mark = Shape | Label;

const FONT = 'Inter, system-ui, sans-serif';
export const fontOf = ({ weight, size }: Pick<Label, 'weight' | 'size'>) => `${weight} ${size}px ${FONT}`;
export const round = (value: number) => Math.round(value * 10) / 10;

export function paint(context: OffscreenCanvasRenderingContext2D, marks: Mark[], palette: Palette): void {
  const base = context.getTransform();
  context.lineCap = context.lineJoin = 'round';
  context.textBaseline = 'middle';
  let font = '';
  for (const mark of marks) {
    context.globalAlpha = mark.alpha ?? 1;
    if (mark.fill) context.fillStyle = palette[mark.fill];
    if ('text' in mark) {
      if (font !== fontOf(mark)) context.font = font = fontOf(mark);
      context.fillText(mark.text, mark.x, mark.y);
      continue;
    }
    const path = new Path2D(mark.d);
    if (mark.at) context.transform(mark.at.scale, 0, 0, mark.at.scale, mark.at.x, mark.at.y);
    if (mark.fill) context.fill(path);
    if (mark.stroke) {
      context.strokeStyle = palette[mark.stroke];
      context.lineWidth = mark.width ?? 1;
      context.setLineDash(mark.dash ?? []);
      context.stroke(path);
    }
    if (mark.at) context.setTransform(base);
  }
}

export function shapeAttributes(shape: Shape, colour: (name: Colour) => string) {
  return {
    d: shape.d,
    transform: shape.at && `translate(${round(shape.at.x)} ${round(shape.at.y)}) scale(${shape.at.scale.toFixed(2)})`,
    fill: shape.fill ? colour(shape.fill) : 'none',
    stroke: shape.stroke && colour(shape.stroke),
    strokeWidth: shape.width && round(shape.width),
    strokeDasharray: shape.dash?.join(' '),
    opacity: shape.alpha,
  };
}

const escapeXml = (text: string) => text.replace(/[<>&"']/g, (character) => `&#${character.charCodeAt(0)};`);

function attributes(values: Record<string, string | number | undefined>): string {
  return Object.entries(values)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${name.replace(/[A-Z]/g, '-$&').toLowerCase()}="${escapeXml(String(value))}"`)
    .join(' ');
}

export function toSvg(marks: Mark[], { w, h }: Size, palette: Palette): string {
  const elements = marks.map((mark) => {
    if (!('text' in mark)) return `<path ${attributes(shapeAttributes(mark, (name) => palette[name]))}/>`;
    const { x, y, size, weight, fill, alpha } = mark;
    const place = { x: round(x), y: round(y + size * 0.35) };
    const look = { fontSize: size, fontWeight: weight, fill: palette[fill], opacity: alpha };
    return `<text ${attributes({ ...place, ...look })}>${escapeXml(mark.text)}</text>`;
  });
  const root = attributes({ width: w, height: h, fontFamily: FONT, strokeLinecap: 'round', strokeLinejoin: 'round' });
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${w} ${h}" ${root}>\n${elements.join('\n')}\n</svg>\n`;
}
