import { CircleStop, ShieldCheck } from "lucide-react";
import { api, on } from "../api/client";
import type { Run, Session } from "../api/types";
import { bytes, dateTime, duration, plural, sentence } from "../lib/format";
import type { Condition } from "../state/stage";
import { Button } from "../ui/Button";
import { Elapsed } from "../ui/bits";
import { FormDialog, openDialog } from "../ui/Dialog";
import { ConditionIcon } from "../ui/Status";
import { Unknown } from "../ui/Unknown";
import { Note } from "./Note";
import { Processes } from "./Processes";
import { Services } from "./Services";

const RUNS_SHOWN = 100;

const CLEANUPS: Record<Run["cleanup"], [Condition, string]> = {
  active: ["running", "In use"],
  pending: ["stopping", "Closing"],
  failed: ["failed", "Cleanup failed, and will be tried again"],
  confirmed: ["finished", "Cleaned up"],
  quarantined: ["approval", "Quarantined"],
};

const PROOFS = {
  kernel: "The kernel confirmed that no process is left.",
  reboot: "The machine has been restarted since.",
  container: "Its container or pod has ended.",
  sweep: "A search of all processes found none from this run.",
};

export function Runs({ session }: { session: Session }) {
  const runs = session.runs?.toReversed().slice(0, RUNS_SHOWN);
  return (
    <div className="page">
      <div className="column">
        <Processes session={session} />
        <Services session={session} />
        <section aria-label="Runs">
          <h2 className="section-title">Runs</h2>
          {!runs ? (
            <Unknown />
          ) : runs.length === 0 ? (
            <Note>No agent has been started yet.</Note>
          ) : (
            <div className="card list">
              {runs.map((run) => (
                <RunRow key={run.number} id={session.id} run={run} />
              ))}
            </div>
          )}
        </section>
        {session.work?.disk_bytes != null && (
          <p className="note-text disk-use">
            The worktree takes {bytes(session.work.disk_bytes)} on disk.
          </p>
        )}
      </div>
    </div>
  );
}

function RunRow({ id, run }: { id: string; run: Run }) {
  const [condition, state] = CLEANUPS[run.cleanup];
  const params = { path: { id, run: run.number } };
  const forget = () =>
    openDialog(
      <FormDialog
        title={`Forget run ${run.number}`}
        action="Forget"
        icon={CircleStop}
        isDangerous
        onSubmit={() => api.POST("/v1/sessions/{id}/forget-run", on(id))}
      >
        <p>
          Its processes may still be running. Hostler stops tracking them, and can start a new run.
        </p>
      </FormDialog>,
    );
  return (
    <div className="list-row">
      <ConditionIcon condition={condition} />
      <div className="grow">
        <div>
          <strong className="run-name">Run {run.number}</strong>{" "}
          <span className="muted">
            {state}
            {run.exit_code != null && ` · Exited with ${run.exit_code}`}
          </span>
        </div>
        {run.proof && (
          <div className="faint">
            <ShieldCheck /> {PROOFS[run.proof]}
          </div>
        )}
        {run.error && (
          <div className="bad">
            {sentence(run.error)} {run.attempts > 0 && `${plural(run.attempts, "attempt")} so far.`}
          </div>
        )}
      </div>
      {run.cleanup === "failed" && (
        <Button onClick={() => api.POST("/v1/sessions/{id}/runs/{run}/cleanup", { params })}>
          Try now
        </Button>
      )}
      {run.cleanup === "quarantined" && !run.ended_at && <Button onClick={forget}>Forget</Button>}
      <span className="age desk-only">{dateTime(run.started_at)} ·</span>
      {run.ended_at ? (
        <span className="age">
          {duration(Date.parse(run.ended_at) - Date.parse(run.started_at))}
        </span>
      ) : (
        <Elapsed since={run.started_at} />
      )}
    </div>
  );
}
