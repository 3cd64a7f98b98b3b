// Draws the map off the main thread, so that no size of map can make the page stutter.

import fontUrl from '@fontsource-variable/inter/files/inter-latin-wght-normal.woff2?url';

import type { Size } from '../geometry';
import type { Layout } from '../layout/model';
import { serve } from '../rpc';
import { coursesOf } from './course';
import { draw, type Attention, type Picture } from './draw';
import { fontOf, paint, toSvg, type Mark, type Palette } from './marks';
import { Pen, type Camera, type Measure } from './pen';
import type { Scene } from './scene';

/** What has changed. Copying it to the worker holds the page up, so a large map comes in several parts. */
export interface Part {
  layout?: Layout;
  /** Starts a new scene. */
  scene?: Scene;
  /** Adds to the last scene. */
  edges?: Scene['edges'];
}

export interface PaintRequest {
  palette: Palette;
  attention: Attention;
  output: { to: 'screen'; camera: Camera; size: Size; density: number } | { to: 'svg' | 'png'; caption: string };
}

const MARGIN = 40;
/** Browsers refuse larger canvases. */
const MAX_PNG_PIXELS = 16e6;
const MAX_PNG_SIDE = 16_000;

const face = new FontFace('Inter', `url("${fontUrl}")`, { weight: '100 900' });
(self as unknown as { fonts: FontFaceSet }).fonts.add(face);
// Without it, the system's font does as well.
const fontSettled = face.load().catch(() => undefined);

function contextOf(canvas: OffscreenCanvas): OffscreenCanvasRenderingContext2D {
  const context = canvas.getContext('2d', { alpha: false });
  if (!context) throw new Error('This browser gave no canvas to draw on.');
  return context;
}

const ruler = contextOf(new OffscreenCanvas(1, 1));
const screen = contextOf(new OffscreenCanvas(1, 1));
const widths = new Map<string, number>();

const measure: Measure = (text, font) => {
  const key = `${font.weight} ${font.size} ${text}`;
  let width = widths.get(key);
  if (width === undefined) {
    if (widths.size > 10_000) widths.clear();
    ruler.font = fontOf(font);
    widths.set(key, (width = ruler.measureText(text).width));
  }
  return width;
};

function rasterise(
  context: OffscreenCanvasRenderingContext2D,
  marks: Mark[],
  size: Size,
  density: number,
  palette: Palette,
) {
  const [width, height] = [Math.ceil(size.w * density), Math.ceil(size.h * density)];
  if (context.canvas.width !== width || context.canvas.height !== height)
    Object.assign(context.canvas, { width, height });
  context.setTransform(density, 0, 0, density, 0, 0);
  paint(context, marks, palette);
  return context.canvas;
}

let [scene, layout, picture]: [Scene?, Layout?, Picture?] = [];

serve(async (request: Part | PaintRequest) => {
  await fontSettled;
  if (!('output' in request)) {
    [scene, layout, picture] = [request.scene ?? scene, request.layout ?? layout, undefined];
    scene?.edges.push(...(request.edges ?? []));
    return undefined;
  }
  const { palette, attention, output } = request;
  if (!scene || !layout) throw new Error('There is no map to draw yet.');
  picture ??= { scene, layout, courses: coursesOf(scene.edges, layout) };

  if (output.to === 'screen') {
    const pen = new Pen(output.camera, output.size, measure);
    draw(pen, picture, attention);
    return rasterise(screen, pen.marks, output.size, output.density, palette).transferToImageBitmap();
  }

  const { x, y, w, h } = picture.layout.bounds;
  const font = { size: 12, weight: 500 };
  const size = { w: Math.ceil(Math.max(w, measure(output.caption, font)) + 2 * MARGIN), h: Math.ceil(h + 3 * MARGIN) };
  const pen = new Pen({ x: MARGIN - x, y: MARGIN - y, k: 1 }, size, measure);
  draw(pen, picture, attention);
  pen.add({ text: output.caption, x: MARGIN, y: size.h - MARGIN * 0.75, ...font, fill: 'muted' });
  if (output.to === 'svg') return new Blob([toSvg(pen.marks, size, palette)], { type: 'image/svg+xml' });
  const density = Math.min(2, Math.sqrt(MAX_PNG_PIXELS / (size.w * size.h)), MAX_PNG_SIDE / Math.max(size.w, size.h));
  return rasterise(contextOf(new OffscreenCanvas(1, 1)), pen.marks, size, density, palette).convertToBlob();
});
