import { useState } from 'react';

import type { SessionState } from '../api/session';
import icon from '../icon.svg';

export function LoginPage({ login }: { login: SessionState }) {
  const [token, setToken] = useState('');
  return (
    <main className="lone">
      <form
        className="login"
        onSubmit={(event) => {
          event.preventDefault();
          login.logIn(token.trim());
        }}
      >
        <img src={icon} alt="" width={40} height={40} />
        <h1>Log in to Heddle</h1>
        <p className="quiet">
          Open the login link that the app printed when it started, or enter its <code>--api-token</code>.
        </p>
        <label>
          API token
          <input
            type="password"
            autoFocus
            required
            autoComplete="current-password"
            value={token}
            onChange={({ target }) => setToken(target.value)}
          />
        </label>
        {login.problem && (
          <p className="error-text" role="alert">
            {login.problem.detail}
          </p>
        )}
        <button className="button primary">Log in</button>
      </form>
    </main>
  );
}
