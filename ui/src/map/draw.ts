// Turns a scene and its layout into marks: the one description behind the screen, the PNG and the SVG.

import { groupBy, sum } from '../collections';
import { count } from '../format';
import { boundsOf, centre, clamp, type Box } from '../geometry';
import { REGION, SHELF, ZONE_HEADER, ZONE_PADDING, type Layout } from '../layout/model';
import { DASHES, NAMED_FROM, drawCard, troubleOf, type Emphasis } from './cards';
import { pointOn, type Course } from './course';
import { hueOf, roundedBox } from './glyphs';
import { round, type Colour, type Shape } from './marks';
import type { Pen } from './pen';
import type { Scene, SceneEdge, SceneNode } from './scene';

export interface Picture {
  scene: Scene;
  layout: Layout;
  courses: Course[];
}

/** The IDs of a node or an edge each, or empty. */
export interface Attention {
  selected: string;
  hovered: string;
}

interface Placed {
  node: SceneNode;
  box: Box;
  emphasis: Emphasis;
}

export function draw(pen: Pen, { scene, layout, courses }: Picture, { selected, hovered }: Attention): void {
  const touches = (edge: SceneEdge, id: string) => edge.id === id || edge.source === id || edge.target === id;
  const isLit = (edge: SceneEdge) => touches(edge, selected) || touches(edge, hovered);
  const lit = new Set([hovered, ...scene.edges.filter(isLit).flatMap(({ source, target }) => [source, target])]);
  const dimming = layout.cards.has(selected) || scene.edges.some(({ id }) => id === selected);

  const placed = scene.nodes.flatMap((node): Placed[] => {
    const card = layout.cards.get(node.id);
    const box = card && pen.project(card);
    const emphasis = node.id === selected ? 'selected' : lit.has(node.id) ? 'lit' : dimming ? 'dimmed' : 'plain';
    return box ? [{ node, box, emphasis }] : [];
  });
  const shown = courses.filter(({ bounds }) => pen.project(bounds));
  const front = shown.filter(({ edge }) => isLit(edge));
  const failing = shown.filter(({ edge }) => !isLit(edge) && edge.state !== 'ok');
  const quiet = shown.filter(({ edge }) => !isLit(edge) && edge.state === 'ok');

  pen.add({ d: roundedBox(pen.screen, 0), fill: 'canvas' });
  for (const [id, zone] of layout.zones) drawZone(pen, id, zone);
  // The more edges there are, the fainter each is, so that nodes and failures stand out of a dense map.
  const faintness = clamp(8 / Math.sqrt(shown.length), 0.16, 0.9);
  for (const course of quiet) {
    const far = layout.cards.get(course.edge.source)?.zone !== layout.cards.get(course.edge.target)?.zone;
    const own = far && shown.length > 60 ? faintness * 0.45 : Math.max(faintness, layout.zones.size > 2 ? 0.5 : 0);
    drawEdge(pen, course, false, dimming ? own * 0.25 : own);
  }
  for (const course of failing) drawEdge(pen, course, false, dimming ? 0.2 : 0.9);
  for (const course of front) drawEdge(pen, course, true, front.length > 60 ? 0.5 : 1);
  for (const { node, box, emphasis } of placed) drawCard(pen, node, box, emphasis);

  for (const [id, zone] of layout.zones) drawZoneTitle(pen, id, zone, scene);
  if (pen.camera.k < NAMED_FROM) {
    nameStacks(pen, placed, layout);
  } else {
    const labelled = dimming ? front : [...front, ...failing, ...(shown.length <= 24 ? quiet : [])];
    for (const course of labelled.slice(0, 60)) labelEdge(pen, course, isLit(course.edge));
  }
}

function drawZone(pen: Pen, id: string, zone: Box): void {
  const box = pen.project(zone);
  if (!box) return;
  const d = roundedBox(box, Math.max(14 * pen.camera.k, 4));
  if (id === SHELF) pen.add({ d, stroke: 'line-strong', dash: [2, 4] });
  else if (id.startsWith(REGION)) pen.add({ d, fill: hueOf(id.slice(REGION.length)), alpha: 0.07 });
  else pen.add({ d, fill: 'zone', stroke: 'line-strong', alpha: 0.8 });
}

function drawZoneTitle(pen: Pen, id: string, zone: Box, scene: Scene): void {
  const box = pen.project(zone);
  if (!box) return;
  const { k } = pen.camera;
  const group = scene.groups.get(id);
  const title = group ?? scene.regions.get(id) ?? (id === SHELF ? 'No connections in this view' : '');
  const font = { size: Math.round(clamp(13 * k, 11, 16)), weight: 600 };
  const inset = Math.max(ZONE_PADDING * k, 4);
  const x = box.x + inset + (group ? 15 : 0);
  // When the header is thinner than its text, the title sits on the rim.
  const y = box.y + Math.min((ZONE_HEADER * k) / 2, ZONE_HEADER * k - 7);
  const text = pen.fit(title, font, Math.max(box.x + box.w - x - inset, 70), 0.3);
  if (!pen.written.claim({ x, y: y - font.size / 2, w: pen.measure(text, font), h: font.size })) return;
  if (group) pen.add({ d: 'M-4-2 0 2 4-2', at: { x: x - 10, y, scale: 1 }, stroke: 'muted', width: 1.6 });
  pen.add({ text, x, y, ...font, fill: id === SHELF ? 'muted' : 'text' });
}

export function edgeLook(
  edge: Pick<SceneEdge, 'state' | 'evidence' | 'stale'>,
): Pick<Shape, 'dash'> & { stroke: Colour } {
  const stroke = ({ ok: 'edge', degraded: 'warning', failing: 'error' } as const)[edge.state];
  if (edge.stale) return { stroke, dash: DASHES.stale };
  if (edge.evidence !== 'exact') return { stroke, dash: DASHES.deduced };
  return { stroke, dash: edge.state === 'failing' ? DASHES.failing : undefined };
}

function drawEdge(pen: Pen, { edge, curves }: Course, lit: boolean, strength: number): void {
  const { k } = pen.camera;
  const look = edgeLook(edge);
  const stroke = lit && edge.state === 'ok' ? 'accent' : look.stroke;
  const alpha = edge.stale ? strength * 0.55 : strength;
  const width = Math.max((1 + 2.4 * edge.weight) * Math.min(k, 1.2), lit || edge.state !== 'ok' ? 1.4 : 0.7);
  const head = k < 0.15 && !lit ? 0 : clamp(7 * k, 4, 8) + width * 0.8;

  const points = curves.flatMap((curve, index) => (index === 0 ? curve : curve.slice(1))).map((p) => pen.point(p));
  const [approach, tip] = points.slice(-2);
  if (!approach || !tip) return;
  const heading = Math.sign(tip.x - approach.x) || 1;
  const arrow = { x: tip.x - heading * (head + 1), y: tip.y };
  const [start, ...rest] = [...points.slice(0, -1), arrow].map(({ x, y }) => `${round(x)} ${round(y)}`);
  const dash = look.dash?.map((length) => round(length * Math.max(1, width * 0.6)));
  pen.add({ d: `M${start ?? ''}C${rest.join(' ')}`, stroke, width, dash, alpha });
  if (head > 0) {
    const d = `M0-.45 ${heading} 0 0 .45z`;
    pen.add({ d, at: { ...arrow, scale: head }, fill: stroke, alpha: Math.min(alpha * 1.4, 1) });
  }
}

function labelEdge(pen: Pen, course: Course, lit: boolean): void {
  const { label, state } = course.edge;
  if (!label) return;
  const colour = state === 'ok' ? (lit ? 'accent' : 'muted') : edgeLook(course.edge).stroke;
  const font = { size: Math.round(clamp(10 * pen.camera.k, 9, 12)), weight: 500 };
  for (const along of [0.5, 0.38, 0.62]) {
    if (pen.plate(label, pen.point(pointOn(course, along)), font, colour, state === 'ok' ? undefined : colour)) return;
  }
}

/** From afar, cards are too small for names. Each stack gets one, the most important first, where there is room. */
function nameStacks(pen: Pen, placed: Placed[], layout: Layout): void {
  const stacks = groupBy(
    placed.filter(({ emphasis }) => emphasis !== 'dimmed'),
    ({ node, emphasis }) =>
      emphasis === 'selected' || layout.cards.get(node.id)?.zone === SHELF ? node.id : layout.cards.get(node.id)?.stack,
  );
  const rank = ({ node, emphasis }: Placed) =>
    (emphasis === 'selected' ? 1e9 : 0) + (troubleOf(node) ? 1e6 : 0) + 1 + node.members;
  const ranked = Array.from(stacks.values(), (stack) => ({ stack, score: sum(stack, rank) }));
  // Names on everything would hide the map.
  const most = (pen.screen.w * pen.screen.h) / (pen.camera.k < 0.18 ? 24_000 : 7_000);
  const font = { size: 10, weight: 500 };
  let named = 0;
  for (const { stack } of ranked.sort((a, b) => b.score - a.score).slice(0, 600)) {
    const suffix = stack.length > 1 ? ` ×${count(stack.length)}` : '';
    const text = pen.fit(sharedName(stack.map(({ node }) => node.name)), font, 110) + suffix;
    const trouble = stack.map(({ node }) => troubleOf(node)).find(Boolean);
    const middle = centre(boundsOf(stack.map(({ box }) => box)));
    if (pen.plate(text, middle, font, trouble ?? 'text', trouble ?? 'line-strong') && ++named >= most) return;
  }
}

function sharedName([first = '', ...others]: string[]): string {
  const words = first.split('-');
  while (words.length > 1 && !others.every((name) => `${name}-`.startsWith(`${words.join('-')}-`))) words.pop();
  // Drops the hash that Kubernetes adds to the name of a ReplicaSet.
  return others.length > 0 ? words.join('-').replace(/-(?=[a-z]*\d)[a-z0-9]{8,10}$/, '') : first;
}
