import { Check } from "lucide-react";
import { api, on } from "../api/client";
import { refresh } from "../api/queryClient";
import type { Ranked, Session } from "../api/types";
import { GoalTags } from "../goals/GoalFacts";
import { compact, duration, plural, sentence } from "../lib/format";
import { Link, sessionPath } from "../lib/router";
import { PullRequestFacts } from "../remotes/PullRequestFacts";
import { LandButton } from "../review/LandButton";
import { WorkFacts } from "../review/WorkFacts";
import { conditionOf, labelOf, stageOf } from "../state/stage";
import { Message } from "../text/Message";
import { Button } from "../ui/Button";
import { LineCounts } from "../ui/bits";
import { FormDialog, openDialog } from "../ui/Dialog";
import { StatusIcon } from "../ui/Status";
import { costOf } from "../usage/amounts";

const RESULTS: Record<Ranked["result"], { label: string; tone: string }> = {
  landed: { label: "Landed", tone: "is-merged" },
  passed: { label: "Passed", tone: "is-good" },
  running: { label: "Running", tone: "is-running" },
  unchecked: { label: "Not checked", tone: "" },
  failed: { label: "Failed", tone: "is-failed" },
};

/** `rivals` are the other attempts that are not archived. */
export function AttemptCard({ result, session, rivals }: Ranked & { rivals: Session[] }) {
  const { id, name, work, usage, goal, archived_at } = session;
  const { label, tone } = RESULTS[result];
  const cause = goal?.error ?? session.blocked ?? session.workspace.repos[0]?.checked?.error;
  const failure = result === "failed" && cause?.message.split("\n")[0];
  const isNews = ["archived", "approval", "budget", "paused"].includes(conditionOf(session));
  const canLand = result !== "landed" && Boolean(work?.files_changed);
  return (
    <article className="card attempt" aria-label={name}>
      <header>
        <StatusIcon session={session} />
        <Link className="item-name clip" to={sessionPath(id)} data-stop>
          {name}
        </Link>
        <span className={`tag ${tone}`}>{label}</span>
      </header>
      <dl className="terms">
        <dt>Agent</dt>
        <dd>{[session.agent, session.model].filter(Boolean).join(" · ")}</dd>
        <dt>Diff</dt>
        <dd>
          {work && result !== "landed" ? plural(work.files_changed, "file") : "–"}{" "}
          <LineCounts of={[{ added: work?.insertions, removed: work?.deletions }]} />
        </dd>
        <dt>Time</dt>
        <dd>{duration(usage?.working_ms ?? 0)}</dd>
        <dt>Tokens</dt>
        <dd>{usage?.total_tokens ? compact(usage.total_tokens) : "–"}</dd>
        <dt>Cost</dt>
        <dd className={usage?.cost ? undefined : "faint"}>{usage && costOf(usage)}</dd>
      </dl>
      <div className="work-facts">
        {isNews && <span className={`tag is-${conditionOf(session)}`}>{labelOf(session)}</span>}
        <GoalTags session={session} />
        <WorkFacts session={session} />
        <PullRequestFacts session={session} />
      </div>
      {failure && <Message className="note-text" text={sentence(failure)} />}
      {!archived_at && (
        <div className="actions">
          {rivals.length > 0 ? (
            <Button
              icon={Check}
              onClick={() => openDialog(<PickDialog session={session} rivals={rivals} />)}
            >
              Pick…
            </Button>
          ) : (
            canLand && <LandButton session={session} look="primary" />
          )}
          <Link className="button quiet" to={sessionPath(id, "review")}>
            Review
          </Link>
        </div>
      )}
    </article>
  );
}

function PickDialog({ session, rivals }: { session: Session; rivals: Session[] }) {
  const pick = async () => {
    await api.POST("/v1/sessions/{id}/pick", on(session.id));
    refresh(["attempts"]);
  };
  const names = (some: Session[]) => some.map(({ name }) => `\`${name}\``).join(", ");
  const running = rivals.filter((rival) => stageOf(rival) === "running");
  return (
    <FormDialog
      title={`Pick ${session.name}`}
      action="Pick and archive"
      icon={Check}
      onSubmit={pick}
    >
      <Message text={`This keeps \`${session.name}\`, and archives ${names(rivals)}.`} />
      {running.length > 0 && <Message text={`It stops ${names(running)}, still at work.`} />}
      <p className="muted">
        Archived work can be restored, except for files that git ignores. Picking merges nothing.
      </p>
    </FormDialog>
  );
}
