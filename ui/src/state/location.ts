// The address bar is the only store: every change goes through `navigate`.

import { useSyncExternalStore } from 'react';

import { formatRoute, parseRoute, viewQuery, type Route } from './route';

let route = parseRoute(location.search);
const listeners = new Set<() => void>();

function reread() {
  route = parseRoute(location.search);
  for (const listener of listeners) listener();
}

addEventListener('popstate', reread);

export function onRouteChange(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export const currentRoute = () => route;

export function useRoute(): Route {
  return useSyncExternalStore(onRouteChange, currentRoute);
}

export function hrefFor(change: Partial<Route>): string {
  const next = { ...route, ...change };
  if (next.view !== route.view || viewQuery(next) !== viewQuery(route)) next.camera = change.camera ?? '';
  const query = formatRoute(next);
  return location.pathname + (query && `?${query}`);
}

/** Use `replace` for steps too small to be worth a press of Back. */
export function navigate(change: Partial<Route>, how: 'push' | 'replace' = 'push'): void {
  const href = hrefFor(change);
  if (href === location.pathname + location.search) return;
  if (how === 'push') history.pushState(null, '', href);
  else history.replaceState(null, '', href);
  reread();
}
