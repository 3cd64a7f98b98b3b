import { ArrowDown } from 'lucide-react';

import { useTimedResource } from '../api/hooks';
import type { EdgeDetails, ViewName } from '../api/types';
import { bytes, count, portOf } from '../format';
import { Paged } from '../parts/Paged';
import { EDGE_TONES } from '../parts/signs';
import { useRoute } from '../state/location';
import { viewQuery } from '../state/route';
import { Chart } from './Chart';
import { Absent, NodeButton, Omitted, Outdated, Pairs, PanelHeader, Section } from './sections';

const EVIDENCE = {
  exact: 'Exact: a probe saw the socket, and one node held the address.',
  inferred: "Inferred: one end is deduced, from the server's side alone or from the API server's word.",
  ambiguous: 'Ambiguous: more than one node fits, so the edge stops at what contains them.',
};

const STATES = { ok: 'working', degraded: 'some attempts fail', failing: 'all attempts fail' };

export function EdgePanel({ id, view, at }: { id: string; view: ViewName; at?: string }) {
  const route = useRoute();
  const path = `views/${view}/edges/${encodeURIComponent(id)}?${viewQuery(route)}`;
  const { data, problem } = useTimedResource<EdgeDetails>(path, 2500, at);
  if (!data) {
    return (
      <>
        <PanelHeader />
        <Absent problem={problem} />
      </>
    );
  }
  const { edge, source, target, observations } = data;
  const { metrics } = edge;
  // The first step has partly left the window, and probes have yet to report all of the last two.
  const series = (name: 'opened' | 'failed' | 'bytes_sent' | 'bytes_received') =>
    data.metrics.slice(1, -2).map((point) => ({ at: point.at, value: point[name] }));
  return (
    <>
      <PanelHeader>
        <h2 className="ends">
          <NodeButton node={source} />
          <span className="quiet">
            <ArrowDown /> calls {portOf(edge)}
          </span>
          <NodeButton node={target} />
        </h2>
        <div className="chips">
          <span className={`tag ${EDGE_TONES[edge.state]}`}>{STATES[edge.state]}</span>
          <span className="tag">{edge.evidence}</span>
          {edge.stale && <span className="tag pending">stale</span>}
          {(source.simulated || target.simulated) && <span className="tag simulated">simulated</span>}
        </div>
      </PanelHeader>
      <div className="panel-body" tabIndex={0}>
        <Outdated problem={problem} />
        <div className="charts">
          <Chart title="Opened / 5 s" points={series('opened')} format={count} />
          <Chart title="Failed / 5 s" points={series('failed')} format={count} alarming={edge.state !== 'ok'} />
          <Chart title="Sent / 5 s" points={series('bytes_sent')} format={bytes} />
          <Chart title="Received / 5 s" points={series('bytes_received')} format={bytes} />
        </div>
        <Section title={route.since ? 'In this window' : route.at ? 'As last recorded by then' : 'In the last minute'}>
          <Pairs
            pairs={[
              ['Through Service', edge.via],
              ['Connections', `${count(metrics.opened)} opened, ${count(metrics.open)} open${route.at ? '' : ' now'}`],
              ['Refused', metrics.refused > 0 && count(metrics.refused)],
              ['Timed out', metrics.timed_out > 0 && count(metrics.timed_out)],
              ['Bytes', `${bytes(metrics.bytes_sent)} sent, ${bytes(metrics.bytes_received)} received`],
              ['Retransmits', count(metrics.retransmits)],
              ['Round trip', metrics.rtt_ms !== undefined && `${metrics.rtt_ms.toFixed(2)} ms`],
            ]}
          />
        </Section>
        <Section title="Evidence">
          <p>{EVIDENCE[edge.evidence]}</p>
          <Paged items={observations} size={3}>
            {(shown) =>
              shown.map(({ client, server, dialled, translations, witnesses }, index) => (
                <div key={index} className="observation">
                  <Pairs
                    pairs={[
                      ['Client', client],
                      ['Dialled', dialled],
                      ...translations.map((step): [string, string] => ['Then', step]),
                      ['Server', server],
                      ...witnesses.map(({ host_name, side, method }): [string, string] => [
                        'Seen on',
                        `${host_name}, as ${side}, by ${method}`,
                      ]),
                    ]}
                  />
                </div>
              ))
            }
          </Paged>
          <Omitted number={data.observations_omitted} />
        </Section>
      </div>
    </>
  );
}
