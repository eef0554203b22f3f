import { Server, Stethoscope } from "lucide-react";
import { useState } from "react";
import { api, data } from "../api/client";
import { useRefreshOnChange } from "../api/queryClient";
import type { NodeInfo, NodeReport } from "../api/types";
import { bytes, plural } from "../lib/format";
import { useStore } from "../lib/store";
import { PageHeader } from "../shell/PageHeader";
import { isConfigured, isUnreachable, LOCAL, nodeOf, useNodes } from "../state/nodes";
import { sessions } from "../state/sessions";
import { Button } from "../ui/Button";
import { useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { Unknown } from "../ui/Unknown";
import { GiveUpButton } from "./MoveDialogs";

const KINDS: Record<NodeInfo["kind"], string> = {
  local: "The daemon's machine",
  ssh: "SSH",
  command: "Command",
  container: "Container",
  kubernetes: "Kubernetes",
  sandbox: "Bubblewrap",
  unknown: "No longer configured",
};

export default function NodesPage() {
  const { data: nodes, error } = useNodes();
  const all = useStore(sessions) ?? [];
  useRefreshOnChange(["nodes"], all.map(nodeOf).join());
  return (
    <>
      <PageHeader title="Nodes" />
      <div className="page">
        <div className="column">
          {(error || !nodes) && <Unknown error={error} />}
          <div>
            {nodes?.map((node) => (
              <Card
                key={node.name}
                node={node}
                waiting={
                  all.filter((one) => nodeOf(one) === node.name && isUnreachable(one)).length
                }
              />
            ))}
          </div>
          {nodes?.length === 1 && (
            <p className="muted">
              To run sessions on another machine, add a <code>[nodes.NAME]</code> table to{" "}
              <code>config.toml</code>.
            </p>
          )}
        </div>
      </div>
    </>
  );
}

function Card({ node, waiting }: { node: NodeInfo; waiting: number }) {
  const { name, kind, address } = node;
  const [report, setReport] = useState<NodeReport>();
  const { isBusy, error, submit } = useSubmit();
  const check = () =>
    submit(async () => {
      setReport(undefined);
      const request = { params: { path: { name } }, body: {} };
      setReport(await data(api.POST("/v1/nodes/{name}/check", request)));
    });
  const problem = error ?? report?.problem;
  return (
    <article className="card item" aria-label={name} tabIndex={-1} data-stop>
      <header>
        <Server className="faint" />
        <h2 className="clip">{name}</h2>
        <span className="faint clip grow">{KINDS[kind]}</span>
        {node.default && <span className="note">Default</span>}
      </header>
      <dl className="terms" aria-live="polite">
        {address && <Term name="Address" value={address} />}
        <dt>Sessions</dt>
        <dd className="pills">
          {node.sessions}
          {waiting > 0 && <span className="tag is-approval">{waiting} out of reach</span>}
        </dd>
        {report && <Findings report={report} />}
      </dl>
      {problem && <Problem failure={problem} />}
      {isBusy && (kind === "container" || kind === "kubernetes") && (
        <p className="muted">A check starts a container, which can take two minutes.</p>
      )}
      <div className="actions">
        {isConfigured(node) && (
          <Button icon={Stethoscope} onClick={check}>
            Check
          </Button>
        )}
        {name !== LOCAL && node.sessions > 0 && <GiveUpButton node={name} />}
      </div>
    </article>
  );
}

function Term({ name, value }: { name: string; value: string }) {
  return (
    <>
      <dt>{name}</dt>
      <dd>{value}</dd>
    </>
  );
}

function Findings({ report: { machine, round_trip_ms } }: { report: NodeReport }) {
  if (!machine) return null;
  const { version, platform, agents, cpus, load, free_memory_bytes, free_disk_bytes } = machine;
  const ready = agents.filter(({ state }) => state === "ready").map(({ name }) => name);
  return (
    <>
      {round_trip_ms != null && <Term name="Round trip" value={`${round_trip_ms} ms`} />}
      <Term name="Hostler" value={`${version} on ${platform}`} />
      <Term name="Agents" value={ready.join(", ") || "None"} />
      {load != null && <Term name="Load" value={`${load.toFixed(2)} on ${plural(cpus, "CPU")}`} />}
      {free_memory_bytes != null && <Term name="Free memory" value={bytes(free_memory_bytes)} />}
      {free_disk_bytes != null && <Term name="Free disk" value={bytes(free_disk_bytes)} />}
    </>
  );
}
