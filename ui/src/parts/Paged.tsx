import { useState, type ReactNode } from 'react';

import { count } from '../format';

interface Props<T> {
  items: T[];
  size: number;
  children: (shown: T[]) => ReactNode;
}

/** Shows the start of a long list, and more on request. */
export function Paged<T>({ items, size, children }: Props<T>) {
  const [limit, setLimit] = useState(size);
  return (
    <>
      {children(items.slice(0, limit))}
      {items.length > limit && (
        <button className="text-button more" onClick={() => setLimit(limit + Math.max(size, 50))}>
          Show more ({count(items.length - limit)} left)
        </button>
      )}
    </>
  );
}
