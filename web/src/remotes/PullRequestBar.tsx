import { EyeOff, TriangleAlert } from "lucide-react";
import type { Session } from "../api/types";
import { stopWatching } from "../session/actions";
import { openPullOf } from "../state/pullRequests";
import { Message } from "../text/Message";
import { Button } from "../ui/Button";
import { PullRequestFacts } from "./PullRequestFacts";
import { PullRequestTrouble } from "./PullRequestTrouble";

/** Above every view of a session that has a pull request. */
export function PullRequestBar({ session }: { session: Session }) {
  const { pull_request: pull, work, archived_at } = session;
  if (!pull) return null;
  const open = archived_at ? undefined : openPullOf(session);
  return (
    <section className="pull-request" aria-label="Pull request">
      <div className="pull-request-facts">
        <PullRequestFacts session={session} />
        {open && work && work.conflicts.length > 0 && (
          <span className="tag is-failed" title={work.conflicts.join("\n")}>
            <TriangleAlert /> Conflicts with its base
          </span>
        )}
        <Message className="faint clip desk-only" text={`into \`${pull.base}\``} />
        {open?.watch && !open.watch.paused && (
          <Button
            className="desk-only"
            look="quiet"
            icon={EyeOff}
            onClick={() => stopWatching(session)}
          >
            Stop watching
          </Button>
        )}
      </div>
      {open && <PullRequestTrouble session={session} />}
    </section>
  );
}
