import type { ClusterList } from '../api/types';
import { NO_FOCUS, NO_SELECTION } from '../state/actions';
import { navigate, useRoute } from '../state/location';

/** Shows only when there is something to choose. */
export function ClusterChoice({ list: { clusters, sharded } }: { list: ClusterList }) {
  const { cluster } = useRoute();
  const unknown = cluster !== '' && !clusters.some(({ name }) => name === cluster);
  if (clusters.length < 2 && !unknown) return null;
  return (
    <select
      className="button cluster-choice"
      aria-label="Cluster"
      value={cluster}
      onChange={({ target }) =>
        navigate({ ...NO_SELECTION, ...NO_FOCUS, within: '', unfold: [], fold: [], cluster: target.value })
      }
    >
      {!sharded && <option value="">All clusters</option>}
      {unknown && <option value={cluster}>{cluster} (not found)</option>}
      {clusters.map(({ name, available }) => (
        <option key={name} value={name}>
          {available ? name : `${name} (unavailable)`}
        </option>
      ))}
    </select>
  );
}
