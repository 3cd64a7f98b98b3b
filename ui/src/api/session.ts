// Who is using this browser. All of its tabs share one cookie, so each follows what the others do.

import { useSyncExternalStore } from 'react';

import { navigate } from '../state/location';
import { withStorage } from '../state/storage';
import { makeBrowserKey } from './browserKey';
import { apiEvents, getJson, isPassing, request, toProblem } from './client';
import type { Problem, Session } from './types';

const POLL_MS = 3000;
const DEADLINE_MS = 15_000;
/** Set while a logout has yet to reach the app, so that it outlasts the tab. */
const LOGOUT_KEY = `heddle-logout ${location.pathname}`;

interface Known {
  session?: Session;
  /** Why the session is unknown, or why the last login or logout failed. */
  problem?: Problem;
  loggingOut?: boolean;
  /** The session that this one took the place of, until the user has been told. */
  replaced?: Session;
}

let known: Known = {};
let unstoredLogout = false;
/** Exchanges with the app go one at a time, so that a late answer never undoes a newer one. */
let lastExchange: Promise<void> | undefined;
let question = new AbortController();
const listeners = new Set<() => void>();
const otherTabs = new BroadcastChannel(`heddle-session ${location.pathname}`);

function set(next: Known) {
  if (JSON.stringify(next) === JSON.stringify(known)) return;
  known = next;
  for (const notify of listeners) notify();
}

const wantsLogout = () => unstoredLogout || Boolean(withStorage((storage) => storage.getItem(LOGOUT_KEY)));

function setWantsLogout(wanted: boolean) {
  const stored = withStorage((storage) => {
    if (wanted) storage.setItem(LOGOUT_KEY, 'pending');
    else storage.removeItem(LOGOUT_KEY);
    return true;
  });
  unstoredLogout = wanted && !stored;
  otherTabs.postMessage('changed');
}

/** Differs whenever what the user may see or do does. */
export const identityOf = ({ user, grants }: Session) => JSON.stringify([user, grants]);

/** Takes the token of a login link out of the address bar, and so out of the history and of copied links. */
function takeLinkToken(): string | undefined {
  const match = /^#token=(.+)$/.exec(location.hash);
  if (!match?.[1]) return undefined;
  history.replaceState(null, '', location.pathname + location.search);
  // A plus sign in a fragment is itself, not a space.
  return new URLSearchParams(`token=${match[1].replaceAll('+', '%2B')}`).get('token') ?? undefined;
}

const WRONG_TOKEN = 'This app does not know that token. Check that you copied all of it, or ask whoever runs Heddle for yours.';

/** Logs in or out. Gives the problem, if there is one. */
async function send(method: 'POST' | 'DELETE', body?: object): Promise<Problem | undefined> {
  const [headers, signal] = [{ 'content-type': 'application/json' }, AbortSignal.timeout(DEADLINE_MS)];
  try {
    await request('session', { method, headers, signal, body: JSON.stringify(body) });
  } catch (error) {
    return toProblem(error);
  }
  setWantsLogout(false);
  return undefined;
}

async function exchange(token: string | undefined, signal: AbortSignal) {
  if (token !== undefined) {
    makeBrowserKey();
    const problem = await send('POST', { token });
    set({ ...known, problem: problem?.status === 401 ? { ...problem, detail: WRONG_TOKEN } : problem });
  }
  const unconfirmed = wantsLogout() && (await send('DELETE'));
  if (unconfirmed) {
    set({ loggingOut: true, problem: unconfirmed });
    return;
  }
  try {
    const session = await getJson<Session>('session', signal);
    if (signal.aborted) return;
    const last = known.session;
    if (last && identityOf(last) === identityOf(session)) {
      set({ ...known, session });
      return;
    }
    // While another tab logs in, this one may ask between the end of the old session and the start of the new.
    const earlier = !last?.role && known.replaced?.user !== session.user ? known.replaced : undefined;
    const replaced = last?.user ? last : earlier;
    if (replaced && session.role) navigate({ node: '', edge: '' }, 'replace');
    set({ session, replaced, problem: token ? known.problem : undefined });
  } catch (error) {
    const problem = toProblem(error);
    if (!signal.aborted && !(known.session && isPassing(problem))) set({ problem });
  }
}

/** Logs in with the token if there is one, finishes a logout that is due, and asks who the user is now. */
function sync(token = takeLinkToken()) {
  question.abort();
  const { signal } = (question = new AbortController());
  if (wantsLogout() && !known.loggingOut) set({ loggingOut: true });
  const mine = Promise.resolve(lastExchange)
    .then(() => exchange(token, signal))
    .finally(() => {
      if (lastExchange === mine) lastExchange = undefined;
    });
  lastExchange = mine;
}

/** Starts to follow the session. A role can change at any time, and only asking shows it. */
export function followSession(): void {
  const poll = () => {
    if (!lastExchange && (!document.hidden || known.loggingOut)) sync();
  };
  sync();
  setInterval(poll, POLL_MS);
  document.addEventListener('visibilitychange', poll);
  addEventListener('online', poll);
  addEventListener('hashchange', () => sync());
  otherTabs.addEventListener('message', () => sync());
  apiEvents.addEventListener('unauthorized', poll);
}

function subscribe(notify: () => void) {
  listeners.add(notify);
  return () => listeners.delete(notify);
}

function chooseLogout(wanted: boolean) {
  setWantsLogout(wanted);
  sync();
}

const actions = {
  logIn: (token: string) => sync(token),
  logOut: () => chooseLogout(true),
  cancelLogout: () => chooseLogout(false),
  dismiss: () => set({ session: known.session }),
};

export type SessionState = Known & typeof actions;

export function useSession(): SessionState {
  return { ...useSyncExternalStore(subscribe, () => known), ...actions };
}

/** Whether the user is not limited to namespaces, as policies require. */
export const useSeesAll = () => useSession().session?.grants.some(({ namespaces }) => !namespaces) ?? false;
