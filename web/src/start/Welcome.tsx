import { RotateCw } from "lucide-react";
import { useAgents } from "../api/queries";
import { refresh } from "../api/queryClient";
import type { AgentInfo } from "../api/types";
import { Button, CopyButton } from "../ui/Button";
import { ConditionIcon } from "../ui/Status";
import { Unknown } from "../ui/Unknown";
import { NewSession } from "./NewSession";

const installCommand = ({ hint }: AgentInfo) =>
  /`(hostler agents install [^`]+)`/.exec(hint ?? "")?.[1];

/** One command installs several profiles, and is listed once. */
function isWorthListing(agent: AgentInfo, index: number, all: AgentInfo[]): boolean {
  const command = installCommand(agent);
  return !command || all.findIndex((other) => installCommand(other) === command) === index;
}

/** The first screen, while there are no sessions. */
export function Welcome() {
  const { data: agents, error } = useAgents();
  const hasAgent = agents?.some(({ name, state }) => state === "ready" && name !== "shell");
  const list = agents && (
    <section aria-label="Agents">
      <div className="section-title">
        <h2 className="grow">Agents</h2>
        <Button look="quiet" icon={RotateCw} onClick={() => refresh()}>
          Look again
        </Button>
      </div>
      <div className="card list">
        {agents.filter(isWorthListing).map((agent) => (
          <Agent key={agent.name} agent={agent} />
        ))}
      </div>
    </section>
  );
  return (
    <div className="column welcome">
      {(error || !agents) && <Unknown error={error} />}
      {agents && (
        <>
          <header>
            <img src="/icon.svg" alt="" />
            <h2>{hasAgent ? "Start your first session" : "Install an agent to begin"}</h2>
            <p className="muted">
              {hasAgent
                ? "Each session gets a worktree of its own, so many can work at once. Whatever needs you shows up on this page."
                : "Run one of these commands in a terminal. Or try Hostler now with the shell agent, which needs no account."}
            </p>
          </header>
          {!hasAgent && list}
          <div className="card">
            <NewSession />
          </div>
          {hasAgent && list}
        </>
      )}
    </div>
  );
}

function Agent({ agent }: { agent: AgentInfo }) {
  const { name, description, state, hint } = agent;
  const isReady = state === "ready";
  const command = installCommand(agent);
  return (
    <div className="list-row agent">
      <ConditionIcon condition={isReady ? "finished" : "draft"} />
      <strong>{name}</strong>
      <span className="muted clip grow desk-only">{description}</span>
      {command && !isReady ? (
        <span className="command">
          <code>{command}</code>
          <CopyButton text={command} label={`Copy the command for ${name}`} />
        </span>
      ) : (
        <span className="faint">{isReady ? "Ready" : (hint ?? "Not installed")}</span>
      )}
    </div>
  );
}
