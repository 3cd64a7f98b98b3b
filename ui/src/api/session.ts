import { useCallback, useEffect, useState } from 'react';

import { apiEvents, getJson, request, toProblem } from './client';
import type { Problem, Session } from './types';

/** Takes the token of a login link out of the address bar, and so out of the history and of copied links. */
function takeLinkToken(): string | undefined {
  const match = /^#token=(.+)$/.exec(location.hash);
  if (!match?.[1]) return undefined;
  history.replaceState(null, '', location.pathname + location.search);
  // A plus sign in a fragment is itself, not a space.
  return new URLSearchParams(`token=${match[1].replaceAll('+', '%2B')}`).get('token') ?? undefined;
}

async function send(method: 'POST' | 'DELETE', body?: object): Promise<void> {
  await request('session', { method, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
}

export interface SessionState {
  session?: Session;
  /** Why the session is unknown, or why the last login failed. */
  problem?: Problem;
  logIn: (token: string) => void;
  logOut: () => void;
}

export function useSession(): SessionState {
  const [state, setState] = useState<Pick<SessionState, 'session' | 'problem'>>({});

  const refreshAfter = useCallback((action?: Promise<void>) => {
    void Promise.resolve(action)
      .then(() => undefined, toProblem)
      .then(async (problem) => setState({ session: await getJson<Session>('session'), problem }))
      .catch((error: unknown) => setState((last) => ({ ...last, problem: toProblem(error) })));
  }, []);

  useEffect(() => {
    const refresh = () => {
      const token = takeLinkToken();
      refreshAfter(token === undefined ? undefined : send('POST', { token }));
    };
    refresh();
    addEventListener('hashchange', refresh);
    apiEvents.addEventListener('unauthorized', refresh);
    return () => {
      removeEventListener('hashchange', refresh);
      apiEvents.removeEventListener('unauthorized', refresh);
    };
  }, [refreshAfter]);

  useEffect(() => {
    if (state.session || !state.problem) return;
    const timer = setTimeout(refreshAfter, 3000);
    return () => clearTimeout(timer);
  }, [state, refreshAfter]);

  return {
    ...state,
    logIn: (token) => refreshAfter(send('POST', { token })),
    logOut: () => refreshAfter(send('DELETE')),
  };
}
