import { ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";

interface Props {
  heading: ReactNode;
  /** Whether it is open until the reader says otherwise. */
  isOpen?: boolean;
  /** Called only while it is open, so that folded content costs nothing. */
  children?: (() => ReactNode) | false;
}

export function Fold({ heading, isOpen: byDefault = false, children }: Props) {
  const [chosen, choose] = useState<boolean>();
  const isOpen = chosen ?? byDefault;
  if (!children) return <div className="fold-heading">{heading}</div>;
  return (
    <>
      <button
        type="button"
        className="fold-heading"
        aria-expanded={isOpen}
        onClick={() => choose(!isOpen)}
      >
        {heading}
        <ChevronRight className="chevron" />
      </button>
      {isOpen && <div className="fold-body">{children()}</div>}
    </>
  );
}
