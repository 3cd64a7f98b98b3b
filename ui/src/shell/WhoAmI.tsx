import type { Session } from '../api/types';

/** The user's name and role. A limit to namespaces is spelled out, since it makes the map a part of the whole. */
export function WhoAmI({ session }: { session: Session }) {
  if (!session.user) return null;
  const roles = session.grants.map(({ role, namespaces }) => (namespaces ? `${role} in ${namespaces.join(', ')}` : role));
  const rights = [...new Set(roles)].join('; ');
  return (
    <span className="who-am-i" title={`${session.user}: ${rights}`}>
      <span>{session.user}</span>
      <small>{rights}</small>
    </span>
  );
}
