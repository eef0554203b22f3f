import { useQuery } from "@tanstack/react-query";
import { CircleStop } from "lucide-react";
import { useState } from "react";
import { api, data, failureOf } from "../api/client";
import { useRefreshOnChange } from "../api/queryClient";
import type { Process, Session } from "../api/types";
import { baseName, bytes, duration, revealed } from "../lib/format";
import { stop } from "../session/actions";
import { Button } from "../ui/Button";
import { Unknown } from "../ui/Unknown";
import { Note } from "./Note";
import { useCurrent } from "./useCurrent";

const SAMPLE_EVERY_MS = 2000;

type Placed = Process & { depth: number };

function inTreeOrder(all: Process[]): Placed[] {
  const withDescendants = (one: Process, depth: number): Placed[] => [
    { ...one, depth },
    ...all.filter(({ parent }) => parent === one.pid).flatMap((c) => withDescendants(c, depth + 1)),
  ];
  const pids = new Set(all.map(({ pid }) => pid));
  return all.filter(({ parent }) => !pids.has(parent)).flatMap((root) => withDescendants(root, 0));
}

/** Arguments can hold secrets, so a token with less than full access gets only the names. */
async function listProcesses(id: string, signal: AbortSignal): Promise<Process[]> {
  const list = (args: boolean) =>
    data(
      api.GET("/v1/sessions/{id}/processes", { params: { path: { id }, query: { args } }, signal }),
    );
  return list(true).catch((error) => {
    if (failureOf(error).code !== "forbidden") throw error;
    return list(false);
  });
}

/** The processes of the agent's run. A service's are not among them. */
export function Processes({ session: { id, live, runs } }: { session: Session }) {
  // A run that is closing is no longer live, and still has processes.
  const hasRun = live || Boolean(runs?.some((run) => !run.ended_at));
  const queryKey = ["processes", id];
  useRefreshOnChange(queryKey, hasRun);
  const query = useQuery({
    queryKey,
    queryFn: ({ signal }) => listProcesses(id, signal),
    refetchInterval: hasRun && SAMPLE_EVERY_MS,
  });
  const processes = useCurrent(query);
  const memory = processes?.reduce((sum, one) => sum + one.memory_bytes, 0) ?? 0;
  return (
    <section aria-label="Processes">
      <div className="section-title">
        <h2>Processes</h2>
        <span className="faint grow">
          {processes?.length ? `${processes.length} · ${bytes(memory)}` : ""}
        </span>
        {live && (
          <Button look="quiet" icon={CircleStop} onClick={() => stop(id)}>
            Stop the agent
          </Button>
        )}
      </div>
      {!processes ? (
        <Unknown error={query.error} />
      ) : processes.length === 0 ? (
        <Note>{hasRun ? "No process of the agent was found." : "The agent is not running."}</Note>
      ) : (
        <div className="card">
          <table className="processes">
            <thead>
              <tr>
                <th>Command</th>
                <th>PID</th>
                <th>CPU</th>
                <th>Memory</th>
              </tr>
            </thead>
            <tbody>
              {inTreeOrder(processes).map((process) => (
                <ProcessRow key={process.pid} process={process} allMemory={memory} />
              ))}
            </tbody>
          </table>
        </div>
      )}
    </section>
  );
}

function ProcessRow({ process, allMemory }: { process: Placed; allMemory: number }) {
  const { pid, name, args, depth, cpu_ms, memory_bytes } = process;
  const [isWhole, setWhole] = useState(false);
  // Directories come first in a path, and would crowd out what tells two processes apart.
  const brief = args?.slice(1).map((word) => (/^\/\S+$/.test(word) ? baseName(word) : word));
  return (
    <tr>
      <td style={{ paddingLeft: 14 * Math.max(1, depth) }}>
        <button
          type="button"
          className={isWhole ? "mono process-command" : "mono process-command clip"}
          aria-expanded={isWhole}
          onClick={() => setWhole(!isWhole)}
        >
          {depth > 0 && <span className="branch-mark" />}
          {isWhole && args?.length ? (
            revealed(args.join(" "))
          ) : (
            <>
              {name} <span className="faint">{revealed(brief?.join(" ") ?? "")}</span>
            </>
          )}
        </button>
      </td>
      <td>{pid}</td>
      <td>{cpu_ms < 10_000 ? `${(cpu_ms / 1000).toFixed(1)}s` : duration(cpu_ms)}</td>
      <td>
        <span className="meter desk-only">
          <span style={{ width: `${(100 * memory_bytes) / (allMemory || 1)}%` }} />
        </span>
        <span className="meter-value">{bytes(memory_bytes)}</span>
      </td>
    </tr>
  );
}
