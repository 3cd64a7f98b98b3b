import { useEffect, useRef, useState } from 'react';

import type { Detail, Timeline } from '../api/types';
import { greatest } from '../collections';
import { plural, visible } from '../format';
import { clamp } from '../geometry';
import { SeveritySign } from '../parts/signs';
import { lostKinds } from './covered';
import { gapInWords, moment } from './time';

interface Props {
  timeline: Timeline;
  range: [first: number, last: number];
  at: number;
  /** Where a window or a comparison begins. */
  start?: number;
  onAt: (ms: number) => void;
  onStart: (ms: number) => void;
}

const FINDINGS_SHOWN = 200;
/** Of findings that began together, the worst shows. */
const IN_FRONT = { info: 0, warning: 1, error: 2 };

/** The stretches from which the size limit has taken detail, each with the finest that it has left. */
function losses({ pods_from, processes_from }: Timeline, first: number) {
  const [pods, processes] = [Date.parse(pods_from ?? ''), Date.parse(processes_from ?? '')];
  const stretches: { left: Detail; from: number; until: number }[] = [];
  if (pods >= first) stretches.push({ left: 'workloads', from: first, until: pods });
  if (processes >= first && processes !== pods) {
    stretches.push({ left: 'pods', from: stretches[0]?.until ?? first, until: processes });
  }
  return stretches;
}

/** Changes as bars, findings as signs, gaps as hatching and lost detail as an underline, under the handles that pick moments. */
export function Track({ timeline, range, at, start, onAt, onStart }: Props) {
  const [first, last] = range;
  const share = (time: string | number) => clamp((new Date(time).getTime() - first) / (last - first || 1), 0, 1) * 100;
  const stretch = (from: string | number, until: string | number) => ({
    left: `${share(from)}%`,
    width: `${share(until) - share(from)}%`,
  });
  const busiest = greatest(timeline.changes, ({ changes }) => changes);
  const lost = losses(timeline, first);
  return (
    <div className="track">
      <div className="lane">
        {timeline.findings.slice(0, FINDINGS_SHOWN).map(({ id, severity, message, from }) => (
          <button
            key={id + from}
            className="finding-marker"
            tabIndex={-1}
            style={{ left: `${share(from)}%`, zIndex: IN_FRONT[severity] }}
            title={visible(`${moment(from)}: ${message}`)}
            onClick={() => onAt(Math.max(Date.parse(from), first))}
          >
            <SeveritySign severity={severity} />
          </button>
        ))}
      </div>
      <div className="lane bars">
        {start !== undefined && <span className="chosen" style={stretch(start, at)} />}
        {timeline.changes.map(({ at: from, changes }) => (
          <span
            key={from}
            className="change-marker"
            style={{
              ...stretch(from, Date.parse(from) + timeline.step_seconds * 1000),
              height: `${20 + 80 * Math.sqrt(changes / busiest)}%`,
            }}
          />
        ))}
        {timeline.gaps
          .filter(({ cause }) => cause !== 'retention')
          .map((gap, index) => (
            <span
              key={index}
              className={`gap ${gap.cause}`}
              role="img"
              aria-label={visible(gapInWords(gap))}
              style={stretch(gap.from, gap.until)}
            />
          ))}
        {lost.map(({ left, from, until }) => {
          const label = `History has dropped the ${lostKinds(left)} from before ${moment(until)}.`;
          return (
            <span key={left} className={`lost ${left}`} role="img" aria-label={label} title={label} style={stretch(from, until)} />
          );
        })}
        <Handle name="Moment" range={range} value={at} onChange={onAt} />
        {start !== undefined && <Handle name="Start" range={range} value={start} onChange={onStart} />}
      </div>
      <p className="quiet">
        <span>{moment(first)}</span>
        <span>
          {busiest > 0 ? `Bars: up to ${plural(busiest, 'change')}` : 'No changes'} · signs: findings · hatching: gaps
          {lost.map(({ left }) => (left === 'pods' ? ' · dotted: no processes' : ' · solid: no pods'))}
        </span>
        <span>{moment(last)}</span>
      </p>
    </div>
  );
}

/** Browsers limit how often the address may change, and each moment costs the app a read. */
const SETTLE_MS = 120;

function Handle(props: { name: string; range: Props['range']; value: number; onChange: (ms: number) => void }) {
  const { name, range, value, onChange } = props;
  const [dragged, setDragged] = useState<number>();
  const timer = useRef<number>(undefined);
  useEffect(() => () => clearTimeout(timer.current), []);
  const move = (ms: number) => {
    setDragged(ms);
    clearTimeout(timer.current);
    timer.current = window.setTimeout(() => {
      onChange(ms);
      setDragged(undefined);
    }, SETTLE_MS);
  };
  return (
    <input
      type="range"
      className={name.toLowerCase()}
      aria-label={name}
      aria-valuetext={moment(dragged ?? value)}
      min={Math.floor(range[0] / 1000)}
      max={Math.ceil(range[1] / 1000)}
      value={Math.round((dragged ?? value) / 1000)}
      onChange={({ target }) => move(clamp(target.valueAsNumber * 1000, ...range))}
    />
  );
}
