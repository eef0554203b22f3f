import { ArrowRightLeft, GitFork, Undo2 } from "lucide-react";
import { api, data, on } from "../api/client";
import { promptBlocks, useAgents, useDetail } from "../api/queries";
import type { Session } from "../api/types";
import { Draft } from "../composer/Draft";
import { openToWrite } from "../composer/focus";
import { PromptField, useIsBlank } from "../composer/PromptField";
import { useField } from "../lib/forms";
import { navigate, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { useNode } from "../nodes/useNode";
import { mayRunOn, nodeOf } from "../state/nodes";
import { sessions } from "../state/sessions";
import { turnTitle } from "../state/turns";
import { Checkbox } from "../ui/bits";
import { FormDialog } from "../ui/Dialog";
import { Nothing } from "../ui/Unknown";

export function RewindDialog({ id, turn }: { id: string; turn: number }) {
  const form = `rewind.${id}`;
  const [keepFiles, setKeepFiles] = useField(form, "keep files", false);
  const found = useDetail(id).data?.turns?.find(({ number }) => number === turn);
  const hasPrompt = found?.origin !== "agent";
  const rewind = async () => {
    const blocks = hasPrompt ? await promptBlocks(id, turn) : [];
    const body = { turn, keep_files: keepFiles };
    await api.POST("/v1/sessions/{id}/rewind", { ...on(id), body });
    Draft.named(id).takeBack(blocks);
    navigate(sessionPath(id));
  };
  return (
    <FormDialog
      name={form}
      title={`Rewind turn ${turn}`}
      action="Rewind"
      icon={Undo2}
      onSubmit={rewind}
    >
      <div className="prompt-text">{found ? turnTitle(found) : "…"}</div>
      <p className="muted">
        This turn and all after it are retracted, and the files go back to how they were.
        {hasPrompt && " The prompt returns to the composer for you to edit."} The retracted work is
        kept in git.
      </p>
      <Checkbox label="Leave the files as they are" value={keepFiles} onChange={setKeepFiles} />
    </FormDialog>
  );
}

export function ForkDialog({ id, turn }: { id: string; turn?: number }) {
  const form = `fork.${id}`;
  const draft = Draft.named(form);
  const isBlank = useIsBlank(draft);
  const { request, picker, hostsField } = useNode(form, {
    usual: useStore(sessions)?.find((one) => one.id === id)?.node,
  });
  const fork = async () => {
    const made = await draft.send((first) => {
      const body = { fork: { session: id, turn }, ...request, ...(!isBlank && first) };
      return data(api.POST("/v1/sessions", { body }));
    });
    openToWrite(made.id);
  };
  return (
    <FormDialog name={form} title="Fork" action="Fork" icon={GitFork} onSubmit={fork}>
      <p className="muted">
        A new session begins in a worktree of its own, with the files as they{" "}
        {turn ? `were after turn ${turn}` : "are now"} and a recap of the conversation.
      </p>
      <div className="composer plain">
        <PromptField
          draft={draft}
          placeholder="What to try instead (optional)"
          onEnter={() => {}}
        />
      </div>
      <div className="pills">{picker}</div>
      {hostsField}
    </FormDialog>
  );
}

export function HandoffDialog({ session }: { session: Session }) {
  const form = `handoff.${session.id}`;
  const { data: agents, error } = useAgents();
  const others = agents?.filter(
    (one) => mayRunOn(nodeOf(session), one) && one.name !== session.agent,
  );
  const [chosen, choose] = useField(form, "agent", "");
  const agent = (others?.find(({ name }) => name === chosen) ?? others?.[0])?.name ?? "";
  return (
    <FormDialog
      name={form}
      title="Hand off"
      action="Hand off"
      icon={ArrowRightLeft}
      isIncomplete={!agent}
      onSubmit={() => api.POST("/v1/sessions/{id}/handoff", { ...on(session.id), body: { agent } })}
    >
      <p className="muted">
        Another agent goes on in the same workspace, and gets a recap with your next prompt.
      </p>
      <div className="choices">
        {others?.map(({ name, description }) => (
          <label key={name}>
            <input
              type="radio"
              name="agent"
              checked={name === agent}
              onChange={() => choose(name)}
            />
            <span className="fixed">{name}</span>
            <span className="muted clip">{description}</span>
          </label>
        ))}
      </div>
      {!others?.length && (
        <Nothing isRead={Boolean(others)} error={error}>
          <p>No other agent is installed.</p>
        </Nothing>
      )}
    </FormDialog>
  );
}
