import { useQuery } from "@tanstack/react-query";
import { ExternalLink, Play, Plus, RotateCw, ScrollText, Square, Trash2 } from "lucide-react";
import { useState } from "react";
import { api, data, failureOf, on } from "../api/client";
import { refresh } from "../api/queryClient";
import type { Service, Session } from "../api/types";
import { sentence } from "../lib/format";
import { useFields } from "../lib/forms";
import { Output } from "../text/Output";
import { Button, IconButton } from "../ui/Button";
import { FormDialog, openDialog } from "../ui/Dialog";
import { ConditionIcon } from "../ui/Status";
import { Unknown } from "../ui/Unknown";
import { Note } from "./Note";
import { useCurrent } from "./useCurrent";
import { useIsOnDaemonHost } from "./useIsOnDaemonHost";

const LIST_EVERY_MS = 3000;
const LOG_EVERY_MS = 1000;
const LOG_CHARS = 64 * 1024;
const LOG_READS_PER_POLL = 40;

interface Log {
  text: string;
  offset: number;
}

export function Services({ session: { id, archived_at } }: { session: Session }) {
  const queryKey = ["services", id];
  const query = useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/services", { ...on(id), signal })),
    refetchInterval: LIST_EVERY_MS,
  });
  const services = useCurrent(query);
  const reload = () => refresh(queryKey);
  return (
    <section aria-label="Services">
      <div className="section-title">
        <h2 className="grow">Services</h2>
        <Button
          look="quiet"
          icon={Plus}
          disabled={Boolean(archived_at)}
          onClick={() => openDialog(<NewService id={id} onStarted={reload} />)}
        >
          New service
        </Button>
      </div>
      {!services ? (
        <Unknown error={query.error} />
      ) : services.length === 0 ? (
        <Note>None. A service is a command that keeps running, such as a dev server.</Note>
      ) : (
        <div className="card list">
          {services.map((service) => (
            <ServiceRow key={service.name} id={id} service={service} onChange={reload} />
          ))}
        </div>
      )}
    </section>
  );
}

function ServiceRow({ id, service, onChange }: { id: string; service: Service; onChange(): void }) {
  const { name, node_port, status, command, exit_code, listening } = service;
  const [showsLog, setShowsLog] = useState(false);
  const params = { path: { id, name } };
  const isRunning = status === "running";
  const stop = () => api.POST("/v1/sessions/{id}/services/{name}/stop", { params }).then(onChange);
  const remove = () => api.DELETE("/v1/sessions/{id}/services/{name}", { params }).then(onChange);
  const restart = () =>
    api.POST("/v1/sessions/{id}/services/{name}/restart", { params, body: {} }).then(onChange);
  return (
    <div>
      <div className="list-row">
        <ConditionIcon
          condition={
            isRunning ? (listening ? "finished" : "idle") : exit_code ? "failed" : "cancelled"
          }
          label={listening ? "listening" : status}
        />
        <div className="grow">
          <strong className="run-name">{name}</strong>{" "}
          {isRunning ? (
            <Port service={service} />
          ) : (
            <span className="muted">
              {exit_code == null ? "Stopped" : `Exited with ${exit_code}`}
            </span>
          )}
          {isRunning && node_port && (
            <span className="faint"> forwarded to {node_port} on its node</span>
          )}
          <div className="faint mono clip">{command.join(" ").replace(/^sh -c /, "")}</div>
        </div>
        <IconButton
          icon={ScrollText}
          label={`Log of ${name}`}
          aria-expanded={showsLog}
          onClick={() => setShowsLog(!showsLog)}
        />
        <IconButton
          icon={isRunning ? RotateCw : Play}
          label={`Restart ${name}`}
          onClick={restart}
        />
        {isRunning ? (
          <IconButton key="stop" icon={Square} label={`Stop ${name}`} onClick={stop} />
        ) : (
          <IconButton key="remove" icon={Trash2} label={`Remove ${name}`} onClick={remove} />
        )}
      </div>
      {showsLog && <ServiceLog id={id} service={service} />}
    </div>
  );
}

function Port({ service: { port, listening } }: { service: Service }) {
  const isOnDaemonHost = useIsOnDaemonHost();
  if (!listening) return <span className="muted">Runs, but does not listen on port {port}</span>;
  if (!isOnDaemonHost) {
    const where = isOnDaemonHost === false ? " of Hostler's machine" : "";
    return <span className="muted">{`Listens on port ${port}${where}`}</span>;
  }
  return (
    <a href={`http://${location.hostname}:${port}/`} target="_blank" rel="noopener noreferrer">
      port {port} <ExternalLink />
    </a>
  );
}

function ServiceLog({ id, service: { name, started_at } }: { id: string; service: Service }) {
  const { data: log, error } = useQuery({
    queryKey: ["service-log", id, name, started_at],
    // Each poll appends to the cached text, from the offset where the last poll stopped.
    queryFn: async ({ client, queryKey, signal }) => {
      let { text, offset } = client.getQueryData<Log>(queryKey) ?? { text: "", offset: 0 };
      for (let reads = 0; reads < LOG_READS_PER_POLL; reads++) {
        const request = { params: { path: { id, name }, query: { after: offset } }, signal };
        const part = await data(api.GET("/v1/sessions/{id}/services/{name}/log", request));
        text = (text + part.text).slice(-LOG_CHARS);
        offset = part.next;
        if (!part.text) break;
      }
      return { text, offset };
    },
    refetchInterval: LOG_EVERY_MS,
  });
  return (
    <Output
      text={
        log ? log.text || "No output yet." : error ? sentence(failureOf(error).message) : "Reading…"
      }
      label={`Output of ${name}`}
      isLive
    />
  );
}

function NewService({ id, onStarted }: { id: string; onStarted(): void }) {
  const form = `service.${id}`;
  const [{ name, command }, change] = useFields(form, { name: "web", command: "" });
  const body = { name: name.trim(), command: ["sh", "-c", command] };
  return (
    <FormDialog
      name={form}
      title="New service"
      action="Start"
      icon={Play}
      isIncomplete={!name.trim() || !command.trim()}
      onSubmit={() => api.POST("/v1/sessions/{id}/services", { ...on(id), body }).then(onStarted)}
    >
      <label className="labelled">
        Name
        <input
          className="field"
          value={name}
          onChange={(event) => change({ name: event.target.value })}
        />
      </label>
      <label className="labelled">
        Command
        <input
          className="field mono"
          data-focus
          autoCapitalize="off"
          spellCheck={false}
          placeholder="npm run dev -- --port $PORT"
          value={command}
          onChange={(event) => change({ command: event.target.value })}
        />
      </label>
      <p className="muted">It runs in the workspace, with a free port in $PORT.</p>
    </FormDialog>
  );
}
