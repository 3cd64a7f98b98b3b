import { useState } from 'react';

import { greatest } from '../collections';
import { clock } from '../format';

interface Props {
  title: string;
  points: { at: string; value: number }[];
  format: (value: number) => string;
  /** Drawn as a line when the values come near it. */
  limit?: number;
  alarming?: boolean;
}

const [WIDTH, HEIGHT] = [160, 40];

export function Chart({ title, points, format, limit, alarming }: Props) {
  const [pointed, setPointed] = useState<number>();
  const [first, last] = [points[0], points.at(-1)];
  if (!first || !last) return null;
  const peak = greatest(points, ({ value }) => value);
  const ceiling = limit !== undefined && limit < peak * 4 ? limit : undefined;
  const top = Math.max(peak * 1.15, (ceiling ?? 0) * 1.05) || 1;
  const span = Date.parse(last.at) - Date.parse(first.at);
  const x = (at: string) => (span ? ((Date.parse(at) - Date.parse(first.at)) / span) * WIDTH : WIDTH);
  const y = (value: number) => HEIGHT - 1 - (value / top) * (HEIGHT - 2);
  const line = `M0 ${y(first.value)}${points.map(({ at, value }) => `L${x(at).toFixed(1)} ${y(value).toFixed(1)}`).join('')}`;
  const read = pointed === undefined ? undefined : points.find(({ at }) => x(at) >= pointed);
  const period = span < 90_000 ? `${Math.round(span / 1000)} s` : `${Math.round(span / 60_000)} min`;
  return (
    <figure className={alarming ? 'chart alarming' : 'chart'}>
      <figcaption>
        <span>{title}</span> <strong>{format((read ?? last).value)}</strong>
      </figcaption>
      <svg
        viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title} over ${period}, at most ${format(peak)}`}
        onPointerMove={({ clientX, currentTarget }) => {
          const { left, width } = currentTarget.getBoundingClientRect();
          setPointed(((clientX - left) / width) * WIDTH);
        }}
        onPointerLeave={() => setPointed(undefined)}
      >
        <path className="area" d={`${line}V${HEIGHT}H0z`} />
        <path className="curve" d={line} />
        {ceiling !== undefined && <path className="guide" d={`M0 ${y(ceiling)}H${WIDTH}`} />}
        {read && <path className="guide" d={`M${x(read.at)} 0V${HEIGHT}`} />}
      </svg>
      <p className="quiet">
        <span>{read ? clock(read.at) : `last ${period}`}</span>
        <span>{limit === undefined ? `peak ${format(peak)}` : `limit ${format(limit)}`}</span>
      </p>
    </figure>
  );
}
