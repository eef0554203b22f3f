import type { ReactNode } from "react";

/** Stands in for an empty list. */
export function Note({ children }: { children: ReactNode }) {
  return (
    <div className="card list">
      <p className="muted">{children}</p>
    </div>
  );
}
