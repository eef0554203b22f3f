import { TriangleAlert } from "lucide-react";
import type { Session } from "../api/types";
import { Link, sessionPath } from "../lib/router";
import { closeDialog } from "../ui/Dialog";

const FILES_NAMED = 3;

export function Overlaps(props: { session: Session }) {
  const found = props.session.overlaps;
  if (found.length === 0) return null;
  return (
    <div className="callout is-warning">
      <TriangleAlert />
      <div className="callout-text">
        {found.map(({ session, name, files }) => (
          <span key={session}>
            <Link to={sessionPath(session, "review")} onClick={closeDialog}>
              {name}
            </Link>{" "}
            also changes {files.slice(0, FILES_NAMED).join(", ")}
            {files.length > FILES_NAMED && ` and ${files.length - FILES_NAMED} more`}
          </span>
        ))}
      </div>
    </div>
  );
}
