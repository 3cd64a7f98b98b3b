import type { Finding } from '../api/types';
import { count, gistOf } from '../format';
import { Link } from '../parts/Link';
import { SeveritySign } from '../parts/signs';
import { Line } from '../parts/Text';
import { showNode } from '../state/actions';
import { navigate } from '../state/location';

/** The worst finding in words, so that the map says what is broken without a click. */
export function Headline({ findings }: { findings: Finding[] }) {
  const [worst, ...others] = findings.filter(({ severity }) => severity !== 'info');
  if (!worst) return null;
  const [subject] = worst.nodes;
  return (
    <div className={`headline ${worst.severity}`} role="group" aria-label="Worst problem">
      <button onClick={() => (subject ? showNode(subject) : navigate({ page: 'findings' }))}>
        <SeveritySign severity={worst.severity} />
        <Line>{gistOf(worst.message)[0].slice(0, 400)}</Line>
      </button>
      {others.length > 0 && <Link to={{ page: 'findings' }}>{count(others.length)} more</Link>}
    </div>
  );
}
