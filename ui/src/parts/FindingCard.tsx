import { appNow } from '../api/client';
import type { Finding } from '../api/types';
import { ago, count, joined } from '../format';
import { showNode } from '../state/actions';
import { SeveritySign } from './signs';
import { Line, Text } from './Text';

const NODES_SHOWN = 8;

export function FindingCard({ finding }: { finding: Finding }) {
  const { severity, nodes, node_names, evidence } = finding;
  return (
    <article className="finding" data-kind={finding.kind}>
      <SeveritySign severity={severity} />
      <div>
        <p className="finding-message">
          <Text>{finding.message}</Text>
        </p>
        <p className="quiet">
          <Text>
            {joined([
              finding.kind,
              finding.cluster,
              `first seen ${ago(finding.since, appNow())}`,
              finding.simulated && 'simulated',
            ])}
          </Text>
        </p>
        <p className="remedy">
          <strong>What to do</strong> <Text>{finding.remedy}</Text>
        </p>
        {evidence.length > 0 && (
          <details>
            <summary>Evidence</summary>
            <ul>
              {evidence.map((line, index) => (
                <li key={index}>
                  <Text>{line}</Text>
                </li>
              ))}
            </ul>
          </details>
        )}
        <div className="chips">
          {nodes.slice(0, NODES_SHOWN).map((id, index) => (
            <button key={id} className="chip" onClick={() => showNode(id)}>
              <Line>{node_names[index] ?? id}</Line>
            </button>
          ))}
          {nodes.length > NODES_SHOWN && <span className="quiet">and {count(nodes.length - NODES_SHOWN)} more</span>}
        </div>
      </div>
    </article>
  );
}
