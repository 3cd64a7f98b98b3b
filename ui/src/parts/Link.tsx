import type { ComponentProps } from 'react';

import { hrefFor, navigate } from '../state/location';
import type { Route } from '../state/route';

/** A real link, so that it opens in a new tab too. */
export function Link({ to, ...props }: { to: Partial<Route> } & ComponentProps<'a'>) {
  return (
    <a
      {...props}
      href={hrefFor(to)}
      onClick={(event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        navigate(to);
      }}
    />
  );
}
