import { ServerOff, Truck } from "lucide-react";
import { api, data, on } from "../api/client";
import type { Moved, NodeInfo, Session } from "../api/types";
import { useField } from "../lib/forms";
import { CurrentStep } from "../session/OperationStatus";
import { isConfigured, nodeOf, useNodes } from "../state/nodes";
import { isAbout, useOperations } from "../state/operations";
import { useLatest } from "../state/sessions";
import { Button } from "../ui/Button";
import { FormDialog, openDialog } from "../ui/Dialog";
import { toast } from "../ui/Toasts";
import { Unknown } from "../ui/Unknown";

const IGNORED_NAMED = 5;

const quoted = (names: string[]) => names.map((name) => `\`${name}\``).join(", ");

function announce(moves: Moved[], otherwise: string): void {
  const names = moves.flatMap(({ sessions }) => sessions.map(({ name }) => name));
  const ignored = [...new Set(moves.flatMap((one) => one.ignored))];
  const more = ignored.length > IGNORED_NAMED ? ` and ${ignored.length - IGNORED_NAMED} more` : "";
  const left = ignored.length
    ? ` Left behind: ${quoted(ignored.slice(0, IGNORED_NAMED))}${more}.`
    : "";
  const verb = names.length > 1 ? "are now" : "is now";
  toast(names.length ? `${quoted(names)} ${verb} on \`${moves[0]?.to}\`.${left}` : otherwise);
}

/** A choice among the nodes that `isOffered`, with `usual` or else the first chosen at first. */
function useDestination(form: string, isOffered: (node: NodeInfo) => boolean, usual?: string) {
  const { data: all, error } = useNodes();
  const nodes = all?.filter((node) => isConfigured(node) && isOffered(node)) ?? [];
  const [chosen, choose] = useField(form, "destination", usual);
  const to = (nodes.find(({ name }) => name === chosen) ?? nodes[0])?.name;
  const choices = !all ? (
    <Unknown error={error} />
  ) : (
    <div className="choices" role="radiogroup" aria-label="Destination">
      {nodes.map(({ name, address }) => (
        <label key={name}>
          <input type="radio" name="node" checked={name === to} onChange={() => choose(name)} />
          <span className="fixed">{name}</span>
          <span className="muted clip">{address}</span>
        </label>
      ))}
    </div>
  );
  return { to, choices };
}

export function MoveDialog({ session }: { session: Session }) {
  const { id, name } = session;
  const node = nodeOf(session);
  const form = `move.${id}`;
  const { to, choices } = useDestination(form, (other) => other.name !== node);
  const running = useOperations().find((one) => one.kind === "move" && isAbout(one, id));
  const move = async () => {
    const moved = await data(api.POST("/v1/sessions/{id}/move", { ...on(id), body: { to } }));
    announce([moved], `\`${name}\` is on \`${to}\` already.`);
  };
  return (
    <FormDialog
      name={form}
      title="Move"
      action="Move"
      icon={Truck}
      isIncomplete={!to}
      onSubmit={move}
    >
      <p className="muted">
        The workspace leaves <code>{node}</code>, with every session that works in it. Its runs and
        services end, and ignored files stay behind.
      </p>
      {choices}
      <CurrentStep session={useLatest(session)} running={running} />
    </FormDialog>
  );
}

/** Gives up the place that `session` has on the node, or else every place there. */
export function GiveUpDialog({ node, session }: { node: string; session?: Session }) {
  const form = `give-up.${session?.id ?? node}`;
  // For a whole node, another destination would also move the sessions that are within reach.
  const { to, choices } = useDestination(form, () => true, session ? undefined : node);
  const giveUp = async () => {
    if (session) {
      const request = { ...on(session.id), body: { to, give_up: true } };
      const moved = await data(api.POST("/v1/sessions/{id}/move", request));
      announce([moved], `\`${session.name}\` is within reach, so it stays.`);
    } else {
      const request = { params: { path: { name: node } }, body: { to } };
      const moves = await data(api.POST("/v1/nodes/{name}/give-up", request));
      announce(moves, `Nothing on \`${node}\` had to be given up.`);
    }
  };
  return (
    <FormDialog
      name={form}
      title={`Give up ${node}`}
      action="Give up"
      icon={ServerOff}
      isDangerous
      isIncomplete={!to}
      onSubmit={giveUp}
    >
      <p>
        {session ? <code>{session.name}</code> : "Each session whose place does not answer"} goes on
        from its last checkpoint. <strong>Work since then is lost</strong>, and whatever runs there
        is forgotten with no proof that it has ended.
      </p>
      {choices}
      <p className="muted">
        {to === node
          ? "The work gets a new place on the same node, once that answers."
          : "Whatever turns out to be within reach is moved there as usual."}
      </p>
    </FormDialog>
  );
}

export function GiveUpButton(props: { node: string; session?: Session }) {
  return (
    <Button icon={ServerOff} onClick={() => openDialog(<GiveUpDialog {...props} />)}>
      Give up…
    </Button>
  );
}
