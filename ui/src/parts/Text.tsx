import { visible } from '../format';

/** Other people's text. It cannot turn the direction of the text around it. */
export function Text({ children, className }: { children: string; className?: string }) {
  return <bdi className={className}>{visible(children)}</bdi>;
}

/** Other people's text on one line, cut to fit. */
export function Line({ children }: { children: string }) {
  const text = visible(children);
  return (
    <span className="line" title={text.slice(0, 400)}>
      <bdi>{text}</bdi>
    </span>
  );
}
