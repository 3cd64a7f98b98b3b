import { History, Pause, Play, SkipBack, SkipForward, X } from 'lucide-react';
import { useEffect, useEffectEvent } from 'react';

import { appNow } from '../api/client';
import { useMovingResource } from '../api/hooks';
import type { Gap, Timeline } from '../api/types';
import { plural } from '../format';
import { clamp } from '../geometry';
import { IconButton, Segments } from '../parts/controls';
import { Text } from '../parts/Text';
import { currentRoute, navigate, useRoute } from '../state/location';
import type { Route } from '../state/route';
import { useShortcuts } from '../state/shortcuts';
import { LIVE, gapInWords, isPast, moment, parseTime, spelled } from './time';
import { Track } from './Track';

interface Props {
  /** The page has its answer for this moment, so a replay may go on. */
  settled: boolean;
  gaps?: Gap[];
}

const isOpen = (route: Route) => route.timeline || isPast(route);
const toggle = () => navigate({ ...LIVE, timeline: !isOpen(currentRoute()) });
const goLive = () => navigate({ ...LIVE, timeline: true, paused: false });

export function HistoryButton() {
  return (
    <button className="bar-button" aria-expanded={isOpen(useRoute())} onClick={toggle}>
      <History /> History
    </button>
  );
}

export function HistoryOff() {
  return (
    <p className="quiet">
      This app keeps no history. <code>--data-dir</code> turns it on, unless <code>--no-history</code> is given.
    </p>
  );
}

export function TimeBar(props: Props) {
  useShortcuts({ h: toggle });
  return isOpen(useRoute()) && <OpenBar {...props} />;
}

/** An age in a link becomes a fixed time, so that all parts of the page show the same moment. */
function usePinnedTimes(route: Route, now: string | undefined) {
  useEffect(() => {
    if (!now || !isPast(route)) return;
    const pin = (text: string) => {
      const ms = parseTime(text, Date.parse(now));
      return Number.isNaN(ms) ? text : spelled(ms);
    };
    const { at, since, compare, camera } = route;
    navigate({ at: pin(at || now), since: compare ? '' : pin(since), compare: pin(compare), camera }, 'replace');
  }, [route, now]);
}

function OpenBar({ settled, gaps = [] }: Props) {
  const route = useRoute();
  const past = isPast(route);
  const stretch = route.span === 'all' ? '' : `from=${route.span}`;
  const { data, problem } = useMovingResource<Timeline>('history', stretch, 5000);
  usePinnedTimes(route, data?.enabled ? data.until : undefined);
  const read = (time: string) => moment(parseTime(time, appNow()));
  const end = route.at ? read(route.at) : 'now';
  const shown = route.compare
    ? `changes from ${read(route.compare)} to ${end}`
    : route.since
      ? `all from ${read(route.since)} to ${end}`
      : end;
  return (
    <section className={past ? 'time-bar past' : 'time-bar'} aria-label="Timeline">
      <header>
        <History />
        <strong>{past ? `The past: ${shown}` : 'Pick a moment to see the past'}</strong>
        <span className="spacer" />
        {past && (
          <button className="button primary" onClick={goLive}>
            Back to live
          </button>
        )}
        <IconButton icon={X} label="Close the timeline" onClick={toggle} />
      </header>
      {gaps[0] && (
        <p className="warning-text" role="status">
          This picture is incomplete. <Text>{gapInWords(gaps[0])}</Text>{' '}
          {gaps.length > 1 && `It has ${plural(gaps.length - 1, 'more gap')}.`}
        </p>
      )}
      {problem && <Text className="error-text">{`The timeline cannot be read: ${problem.detail}`}</Text>}
      {data && !data.enabled && <HistoryOff />}
      {data?.enabled && !data.last && <p className="quiet">Nothing has been recorded yet.</p>}
      {data?.first && data.last && (
        <Player timeline={data} held={[Date.parse(data.first), Date.parse(data.last)]} settled={settled} />
      )}
    </section>
  );
}

const FRAMES = 60;
const FRAME_MS = 700;

function Player({ timeline, held, settled }: { timeline: Timeline; held: [number, number]; settled: boolean }) {
  const route = useRoute();
  const last = held[1];
  const first = clamp(Date.parse(timeline.from), ...held);
  const at = Date.parse(route.at) || last;
  const start = Date.parse(route.compare || route.since) || undefined;
  const reading = route.compare ? 'compare' : route.since ? 'since' : 'moment';

  // Leaving the present is worth a press of Back; moving about in the past is not.
  const go = (change: Partial<Route>) => navigate(change, isPast(route) ? 'replace' : 'push');
  const seek = (ms: number, playing = false) => go({ at: spelled(Math.max(ms, start ?? 0)), playing });
  const startAt = (ms: number, as = reading) =>
    go({ ...LIVE, at: spelled(at), ...(as !== 'moment' && { [as]: spelled(Math.min(ms, at)) }) });

  // A step's changes have all happened by its end.
  const stops = [
    ...timeline.changes.map((step) => Date.parse(step.at) + timeline.step_seconds * 1000),
    ...timeline.findings.map(({ from }) => Date.parse(from)),
  ]
    .map((ms) => clamp(ms, first, last))
    .sort((a, b) => a - b);
  const back = () => seek(stops.filter((ms) => ms < at).at(-1) ?? first);
  const forward = () => seek(stops.find((ms) => ms > at) ?? last);
  const play = () => (route.playing ? go({ playing: false }) : seek(at >= last ? first : at, true));
  useShortcuts({ ',': back, '.': forward, k: play, n: goLive });

  const advance = useEffectEvent(() => {
    const next = at + Math.max(1000, Math.round((last - first) / FRAMES));
    seek(Math.min(next, last), next < last);
  });
  useEffect(() => {
    if (!route.playing || !settled) return;
    const timer = setTimeout(() => advance(), FRAME_MS);
    return () => clearTimeout(timer);
  }, [route.playing, route.at, settled]);

  return (
    <div className="player">
      <div className="cluster">
        <IconButton icon={SkipBack} label="Previous change" onClick={back} />
        <IconButton
          icon={route.playing ? Pause : Play}
          label={route.playing ? 'Stop the replay' : 'Replay'}
          onClick={play}
        />
        <IconButton icon={SkipForward} label="Next change" onClick={forward} />
      </div>
      <Track timeline={timeline} range={[first, last]} at={at} start={start} onAt={seek} onStart={startAt} />
      <div className="player-settings">
        <Segments
          name="What to show"
          value={reading}
          onChange={(as) => startAt(start ?? first, as)}
          options={[
            ['moment', 'Moment'],
            ['since', 'Window'],
            ...(route.page === 'view' ? [['compare', 'Compare'] as const] : []),
          ]}
        />
        <Segments
          name="Length of the timeline"
          value={route.span}
          onChange={(span) => navigate({ span }, 'replace')}
          options={[
            ['10m', '10 min'],
            ['1h', 'Hour'],
            ['24h', 'Day'],
            ['all', 'All'],
          ]}
        />
      </div>
    </div>
  );
}
