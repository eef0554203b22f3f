import { ChevronsDown } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { Button } from "./Button";

interface Props {
  /** The button that shows the rest. */
  label: string;
  /** Its `data-key`. It takes that key ahead of the buttons that follow it. */
  shortcut?: string;
  children: ReactNode;
}

/** Shows the start of something tall, and says that there is more. */
export function Clipped({ label, shortcut, children }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [isWhole, setWhole] = useState(false);
  const [hidesMore, setHidesMore] = useState(false);
  useLayoutEffect(() => {
    const [outer, inner] = [box.current, box.current?.firstElementChild];
    if (!outer || !inner) return;
    const measure = () => setHidesMore(inner.clientHeight > outer.clientHeight + 1);
    const observer = new ResizeObserver(measure);
    for (const element of [outer, inner]) observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  const showAll = () => {
    setWhole(true);
    // The button is about to leave, and would take the focus out of the item with it.
    box.current?.closest<HTMLElement>("[data-stop]")?.focus({ preventScroll: true });
  };
  return (
    <>
      <div ref={box} className={isWhole ? undefined : "clipped"} data-hides-more={hidesMore}>
        <div>{children}</div>
      </div>
      {hidesMore && (
        <Button icon={ChevronsDown} data-key={shortcut} onClick={showAll}>
          {label}
        </Button>
      )}
    </>
  );
}
