import { ServerOff } from "lucide-react";
import type { ReactNode } from "react";
import type { Diff } from "../api/types";

export function StaleNote({ diff, children }: { diff?: Diff; children?: ReactNode }) {
  if (!diff?.stale) return null;
  return (
    <div className="callout is-warning" role="status">
      <ServerOff />
      <div className="callout-text">
        The node does not answer, so these changes are as of the last checkpoint.
      </div>
      {children && <div className="actions">{children}</div>}
    </div>
  );
}
