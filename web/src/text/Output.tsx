import { useLayoutEffect, useMemo, useRef } from "react";
import { plainOutput } from "../lib/format";

const MOST_CHARS = 64 * 1024;

/** A program's output. With `isLive` it keeps to its end, unless the reader has scrolled away. */
export function Output({ text, label, isLive }: { text: string; label: string; isLive?: boolean }) {
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  const shown = useMemo(() => plainOutput(text.slice(-MOST_CHARS)).trimEnd(), [text]);
  useLayoutEffect(() => {
    if (isLive && isAtEnd.current && shown) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [isLive, shown]);
  return (
    // biome-ignore lint/a11y/useSemanticElements: a fieldset is for controls
    <pre
      ref={box}
      className="output"
      role="group"
      aria-label={label}
      // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
      tabIndex={0}
      onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
        isAtEnd.current = scrollHeight - scrollTop - clientHeight < 24;
      }}
    >
      {text.length > MOST_CHARS && <span className="muted">{"Earlier output is left out.\n"}</span>}
      {shown}
    </pre>
  );
}
