import { useEffect, useEffectEvent } from 'react';

/** Binds single keys for as long as a component is on screen. Keys typed into a field or a dialog are left alone. */
export function useShortcuts(keys: Partial<Record<string, () => void>>): void {
  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const action = keys[event.key];
    if (!action || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const typing = 'input:not([type=checkbox], [type=radio]), select, textarea, dialog';
    if (event.target instanceof Element && event.target.closest(typing)) return;
    event.preventDefault();
    action();
  });
  useEffect(() => {
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  }, []);
}
