import { expect, test } from 'vitest';

import type { Graph } from '../api/graph';
import type { Edge } from '../api/types';
import { edgesCsv } from '../export/csv';
import { buildScene } from '../map/scene';
import { recountInMs, trafficInWords } from './covered';

const SEEN = '2027-01-01T00:01:00Z';

const edge = (id: string, metrics: Partial<Edge['metrics']>) =>
  ({ id, connections: 1, first_seen: SEEN, last_seen: SEEN, metrics: { opened: 0, refused: 0, timed_out: 0, ...metrics } }) as Edge;

const idle = edge('idle', { bytes_sent: 0, bytes_received: 0 });
const edges = [edge('unmeasured', {}), idle, edge('partial', { bytes_sent: 1, bytes_received: 2, bytes_partial: true })];
const graph = { nodes: new Map(), context: new Set(), edges: new Map(edges.map((it) => [it.id, it])), summary: { groups: [] } } as unknown as Graph;

test('unknown bytes are not zero in words, in CSV or in the width of an edge', () => {
  expect(edges.map((it) => trafficInWords(it))).toEqual(['not measured', '0 B', 'at least 3 B']);
  const cells = edgesCsv(edges, graph).trim().split('\r\n').map((line) => line.split(','));
  const columns = ['bytes_sent', 'bytes_received', 'bytes_partial'].map((name) => cells[0]?.indexOf(name) ?? -1);
  expect(cells.map((row) => columns.map((column) => row[column]).join())).toEqual([
    'bytes_sent,bytes_received,bytes_partial',
    ',,false',
    '0,0,false',
    '1,2,true',
  ]);
  expect(buildScene(graph, 'pods', 'none').edges.map(({ weight }) => weight)).toEqual([1, 0, 1]);
});

test('an edge that began after the last counted step has no count', () => {
  const until = (time: string) => trafficInWords(idle, { from: '2027-01-01T00:00:00Z', until: time, step_seconds: 5 });
  expect([until(SEEN), until('2027-01-01T00:01:05Z')]).toEqual(['not counted', '0 B']);
});

test('a window is read again only while its end has yet to be counted', () => {
  const [since, end] = ['2027-01-01T00:00:00Z', Date.parse(SEEN)];
  const wait = (until: string, step_seconds: number, age: number, more = {}) =>
    recountInMs({ ...graph.summary, at: SEEN, since, covered: { from: since, until, step_seconds }, ...more }, end + age);
  expect([wait(since, 5, 1000), wait(since, 3600, 1000)]).toEqual([5000, 30_000]);
  expect([wait(SEEN, 5, 1000), wait(since, 5, 600_000), wait(since, 5, 1000, { since: undefined })]).toEqual([undefined, undefined, undefined]);
});
