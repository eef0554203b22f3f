import { ShieldAlert } from "lucide-react";
import type { Session } from "../api/types";
import { revealed } from "../lib/format";
import { Changes } from "../review/Changes";

/** The protected files that a session changes, with the changes, for a person to read. */
export function ProtectedFiles({ session, files }: { session: Session; files: string[] }) {
  if (files.length === 0) return null;
  return (
    <section className="stack tight" aria-label="Protected files">
      <div className="callout is-warning">
        <ShieldAlert />
        <div className="callout-text">
          This work changes protected files, so it could pass by weakening its own tests. Read them
          before it lands.
          <code className="agent-text">{files.map(revealed).join("\n")}</code>
        </div>
      </div>
      <Changes session={session} only={files} />
    </section>
  );
}
