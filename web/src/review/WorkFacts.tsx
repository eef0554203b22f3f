import { CircleCheck, ListChecks, TriangleAlert, Wrench } from "lucide-react";
import type { Session } from "../api/types";
import { SyncDialog } from "../remotes/SyncDialog";
import { useLandingRoute } from "../remotes/useLandingRoute";
import { restore, runCheck } from "../session/actions";
import { conditionOf } from "../state/stage";
import { Button } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { canBeAsked } from "./canBeAsked";
import { MergeDialog } from "./MergeDialog";

/** How a session's unlanded work stands to its target. */
export function WorkFacts({ session: { work } }: { session: Session }) {
  if (!work || work.files_changed === 0) return null;
  const check = work.check?.status;
  if (!check && work.behind === 0 && work.conflicts.length === 0) return null;
  return (
    <span className="work-facts">
      {work.conflicts.length > 0 && (
        <span className="tag is-failed" title={work.conflicts.join("\n")}>
          <TriangleAlert /> Conflicts with its target
        </span>
      )}
      {check && (
        <span className={check === "failed" ? "tag is-failed" : "tag"}>
          {check === "passed" && <CircleCheck />} Check {check}
        </span>
      )}
      {work.behind > 0 && <span className="tag">{work.behind} behind</span>}
    </span>
  );
}

/** What keeps a finished session's work from landing, and the way on. */
export function WorkTrouble({ session }: { session: Session }) {
  const { id, work, workspace } = session;
  if (!work || conditionOf(session) !== "blocked") return null;
  if (work.problem?.code === "directory_not_found") {
    return (
      <Problem failure={work.problem} keepsHint>
        <Button icon={Wrench} onClick={() => restore(id)}>
          Repair
        </Button>
      </Problem>
    );
  }
  if (work.problem) return <Problem failure={work.problem} />;
  if (work.conflicts.length > 0) {
    const message = `it conflicts with \`${workspace.repos[0]?.target}\``;
    return (
      <Problem failure={{ message, files: work.conflicts }}>
        <ResolveButton session={session} />
      </Problem>
    );
  }
  return (
    <Problem failure={workspace.repos[0]?.checked?.error ?? { message: "the check failed" }}>
      {canBeAsked(session) && (
        <Button icon={Wrench} onClick={() => runCheck(session, { fix: true })}>
          Have the agent fix it
        </Button>
      )}
      <Button look="quiet" icon={ListChecks} onClick={() => runCheck(session)}>
        Check again
      </Button>
    </Problem>
  );
}

/** Work that lands through a pull request takes its target in, since a merge would push. */
function ResolveButton({ session }: { session: Session }) {
  const Resolving = useLandingRoute(session) === "merge" ? MergeDialog : SyncDialog;
  return (
    <Button icon={Wrench} onClick={() => openDialog(<Resolving session={session} />)}>
      Resolve…
    </Button>
  );
}
