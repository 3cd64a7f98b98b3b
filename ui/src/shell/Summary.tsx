import type { Graph } from '../api/graph';
import type { ViewName } from '../api/types';
import { sum } from '../collections';
import { count, joined, ofView, plural } from '../format';
import { Line } from '../parts/Text';
import { NO_FILTERS, NO_SELECTION } from '../state/actions';
import { navigate, useRoute } from '../state/location';
import { mayFoldRoutine } from '../state/route';

/** What a view holds, and all that it leaves out. */
export function describe({ summary, nodes, edges, context, omitted }: Graph, view: ViewName): string {
  const failing = sum(edges.values(), ({ state }) => Number(state !== 'ok'));
  const beyond = sum(context.values(), (id) => Number(nodes.has(id)));
  return joined([
    ofView(summary.total, view),
    summary.filtered > 0 && `${count(summary.filtered)} filtered out`,
    beyond > 0 && `${count(beyond)} as context`,
    summary.folded > 0 && `${count(summary.folded)} folded by ${summary.grouped_by?.slice(0, 60) ?? 'group'}`,
    omitted > 0 && `${count(omitted)} over the limit and not shown`,
    plural(edges.size, 'edge') + (failing > 0 ? `, ${count(failing)} with failures` : ''),
    summary.hidden_edges > 0 && `${count(summary.hidden_edges)} hidden`,
  ]);
}

export function Summary({ graph, view }: { graph: Graph; view: ViewName }) {
  const { filtered, folded, groups, routine_edges } = graph.summary;
  const route = useRoute();
  return (
    <>
      <span className="line" data-testid="summary">
        <Line>{describe(graph, view)}</Line>
      </span>
      {filtered > 0 && (
        <button className="text-button" onClick={() => navigate(NO_FILTERS)}>
          Clear filters
        </button>
      )}
      {(routine_edges > 0 || route.routine) && mayFoldRoutine(route) && (
        <button className="text-button" onClick={() => navigate({ routine: !route.routine })}>
          {route.routine ? 'Hide health checks and DNS' : `Show health checks and DNS (${count(routine_edges)})`}
        </button>
      )}
      {folded > 0 && (
        <button className="text-button" onClick={() => navigate({ ...NO_SELECTION, unfold: ['all'], fold: [] })}>
          Unfold all
        </button>
      )}
      {groups.length > 0 && (
        <button className="text-button" onClick={() => navigate({ unfold: [], fold: [] })}>
          Fold all
        </button>
      )}
    </>
  );
}
