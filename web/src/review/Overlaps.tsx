import { TriangleAlert } from "lucide-react";
import { Link, sessionPath } from "../lib/router";
import { useOverlaps } from "../state/overlaps";
import { closeDialog } from "../ui/Dialog";

const FILES_NAMED = 3;

export function Overlaps({ id }: { id: string }) {
  const found = useOverlaps(id);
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
