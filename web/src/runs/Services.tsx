import { ExternalLink, Play, Plus, RotateCw, ScrollText, Square } from "lucide-react";
import { useRef, useState } from "react";
import { api, data, on } from "../api/client";
import type { Service, Session } from "../api/types";
import { useQuery } from "../api/useQuery";
import { Output } from "../text/Output";
import { Button, IconButton } from "../ui/Button";
import { FormDialog, openDialog } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { ConditionIcon } from "../ui/Status";

const LIST_EVERY_MS = 3000;
const LOG_EVERY_MS = 1000;
const LOG_CHARS = 64 * 1024;
const LOG_READS_AT_ONCE = 40;

export function Services({ session: { id, archived_at } }: { session: Session }) {
  const { value, error, reload } = useQuery(
    id,
    () => data(api.GET("/v1/sessions/{id}/services", on(id))),
    { everyMs: LIST_EVERY_MS },
  );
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
      {error && <Problem failure={error} />}
      <div className="card list">
        {value?.map((service) => (
          <ServiceRow key={service.name} id={id} service={service} onChange={reload} />
        ))}
        {!value?.length && (
          <p className="muted">
            None. A service is a command that keeps running, such as a dev server.
          </p>
        )}
      </div>
    </section>
  );
}

function ServiceRow({ id, service, onChange }: { id: string; service: Service; onChange(): void }) {
  const { name, port, status, command, exit_code } = service;
  const [showsLog, setShowsLog] = useState(false);
  const params = { path: { id, name } };
  const isRunning = status === "running";
  const stop = () => api.POST("/v1/sessions/{id}/services/{name}/stop", { params }).then(onChange);
  const restart = () =>
    api.POST("/v1/sessions/{id}/services/{name}/restart", { params, body: {} }).then(onChange);
  return (
    <div>
      <div className="list-row">
        <ConditionIcon
          condition={isRunning ? "finished" : exit_code ? "failed" : "cancelled"}
          label={status}
        />
        <div className="grow">
          <strong>{name}</strong>{" "}
          {isRunning ? (
            <a
              href={`http://${location.hostname}:${port}/`}
              target="_blank"
              rel="noopener noreferrer"
            >
              port {port} <ExternalLink />
            </a>
          ) : (
            <span className="muted">
              {exit_code == null ? "Stopped" : `Exited with ${exit_code}`}
            </span>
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
        {isRunning && <IconButton icon={Square} label={`Stop ${name}`} onClick={stop} />}
      </div>
      {showsLog && <ServiceLog key={service.started_at} id={id} name={name} />}
    </div>
  );
}

function ServiceLog({ id, name }: { id: string; name: string }) {
  const log = useRef({ text: "", next: 0 });
  const readOn = async () => {
    for (let reads = 0; reads < LOG_READS_AT_ONCE; reads++) {
      const params = { path: { id, name }, query: { after: log.current.next } };
      const part = await data(api.GET("/v1/sessions/{id}/services/{name}/log", { params }));
      log.current = { text: (log.current.text + part.text).slice(-LOG_CHARS), next: part.next };
      if (!part.text) break;
    }
    return log.current.text;
  };
  const { value } = useQuery(name, readOn, { everyMs: LOG_EVERY_MS });
  return (
    <Output
      text={value === undefined ? "Reading…" : value || "No output yet."}
      label={`Output of ${name}`}
      isLive
    />
  );
}

function NewService({ id, onStarted }: { id: string; onStarted(): void }) {
  const [name, setName] = useState("web");
  const [command, setCommand] = useState("");
  const body = { name: name.trim(), command: ["sh", "-c", command] };
  return (
    <FormDialog
      title="New service"
      action="Start"
      icon={Play}
      isIncomplete={!name.trim() || !command.trim()}
      onSubmit={() => api.POST("/v1/sessions/{id}/services", { ...on(id), body }).then(onStarted)}
    >
      <label className="labelled">
        Name
        <input className="field" value={name} onChange={(event) => setName(event.target.value)} />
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
          onChange={(event) => setCommand(event.target.value)}
        />
      </label>
      <p className="muted">It runs in the workspace, with a free port in $PORT.</p>
    </FormDialog>
  );
}
