import { useQuery } from "@tanstack/react-query";
import { CircleStop, ShieldCheck } from "lucide-react";
import { api, data, failureOf, on } from "../api/client";
import { useRefreshOnChange } from "../api/queryClient";
import type { Process, Run, Session } from "../api/types";
import { bytes, dateTime, duration, plural, sentence } from "../lib/format";
import { stop } from "../session/actions";
import type { Condition } from "../state/stage";
import { Button } from "../ui/Button";
import { Elapsed } from "../ui/bits";
import { FormDialog, openDialog } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { ConditionIcon } from "../ui/Status";
import { Services } from "./Services";

const SAMPLE_EVERY_MS = 2000;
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
  const runs = session.runs?.toReversed().slice(0, RUNS_SHOWN) ?? [];
  return (
    <div className="page">
      <div className="column">
        <Processes session={session} />
        <Services session={session} />
        <section aria-label="Runs">
          <h2 className="section-title">Runs</h2>
          <div className="card list">
            {runs.map((run) => (
              <RunRow key={run.number} id={session.id} run={run} />
            ))}
            {runs.length === 0 && <p className="muted">No agent has been started yet.</p>}
          </div>
        </section>
      </div>
    </div>
  );
}

function inTreeOrder(all: Process[]): (Process & { depth: number })[] {
  const withDescendants = (one: Process, depth: number): (Process & { depth: number })[] => [
    { ...one, depth },
    ...all.filter(({ parent }) => parent === one.pid).flatMap((c) => withDescendants(c, depth + 1)),
  ];
  const pids = new Set(all.map(({ pid }) => pid));
  return all.filter(({ parent }) => !pids.has(parent)).flatMap((root) => withDescendants(root, 0));
}

function Processes({ session: { id, live, runs } }: { session: Session }) {
  // A run that is closing is no longer live, and still has processes.
  const hasRun = live || Boolean(runs?.some((run) => !run.ended_at));
  const queryKey = ["processes", id];
  useRefreshOnChange(queryKey, hasRun);
  const { data: processes = [], error } = useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/processes", { ...on(id), signal })),
    refetchInterval: hasRun && SAMPLE_EVERY_MS,
  });
  const memory = processes.reduce((sum, one) => sum + one.memory_bytes, 0);
  return (
    <section aria-label="Processes">
      <div className="section-title">
        <h2>Processes</h2>
        <span className="faint grow">
          {processes.length > 0 && `${processes.length} · ${bytes(memory)}`}
        </span>
        {live && (
          <Button look="quiet" icon={CircleStop} onClick={() => stop(id)}>
            Stop all
          </Button>
        )}
      </div>
      {error && <Problem failure={failureOf(error)} />}
      {processes.length === 0 ? (
        <div className="card list">
          <p className="muted">Nothing is running.</p>
        </div>
      ) : (
        <div className="card">
          <table className="processes">
            <thead>
              <tr>
                <th>Program</th>
                <th>PID</th>
                <th>CPU</th>
                <th>Memory</th>
              </tr>
            </thead>
            <tbody>
              {inTreeOrder(processes).map(({ pid, name, depth, cpu_ms, memory_bytes }) => (
                <tr key={pid}>
                  <td className="mono clip" style={{ textIndent: Math.max(0, depth - 1) * 14 }}>
                    {depth > 0 && <span className="branch-mark" />}
                    {name}
                  </td>
                  <td>{pid}</td>
                  <td>{cpu_ms < 10_000 ? `${(cpu_ms / 1000).toFixed(1)}s` : duration(cpu_ms)}</td>
                  <td>
                    <span className="meter desk-only">
                      <span style={{ width: `${(100 * memory_bytes) / (memory || 1)}%` }} />
                    </span>
                    <span className="meter-value">{bytes(memory_bytes)}</span>
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      )}
    </section>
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
          <strong>Run {run.number}</strong> <span className="muted">{state}</span>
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
