import type { LucideIcon } from 'lucide-react';
import type { ComponentProps, ReactNode } from 'react';

export function IconButton({
  icon: Icon,
  label,
  ...props
}: { icon: LucideIcon; label: string } & ComponentProps<'button'>) {
  return (
    <button className="icon-button" aria-label={label} title={label} {...props}>
      <Icon />
    </button>
  );
}

interface SegmentsProps<T> {
  name: string;
  value: T;
  options: readonly (readonly [T, ReactNode])[];
  onChange: (value: T) => void;
}

export function Segments<T extends string>({ name, value, options, onChange }: SegmentsProps<T>) {
  return (
    <div className="segments" role="group" aria-label={name}>
      {options.map(([option, label]) => (
        <button key={option} aria-pressed={option === value} onClick={() => onChange(option)}>
          {label}
        </button>
      ))}
    </div>
  );
}

export function Choice({ children, ...props }: ComponentProps<'input'>) {
  return (
    <label className="choice">
      <input type="checkbox" {...props} />
      {children}
    </label>
  );
}
