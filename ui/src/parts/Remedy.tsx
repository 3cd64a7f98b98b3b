import type { ReactNode } from 'react';

export function Remedy({ children }: { children: ReactNode }) {
  return (
    <p className="remedy">
      <strong>What to do</strong> {children}
    </p>
  );
}
