import { TriangleAlert } from "lucide-react";
import { Link, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { overlaps } from "../state/sessions";
import { closeDialog } from "../ui/Dialog";

const FILES_NAMED = 3;

export function Overlaps({ id }: { id: string }) {
  const found = useStore(overlaps)[id];
  if (!found?.length) return null;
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
