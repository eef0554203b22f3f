import { Play } from "lucide-react";
import { api, data, on } from "../api/client";
import type { Session } from "../api/types";
import { Draft } from "../composer/Draft";
import { openToWrite } from "../composer/focus";
import { PromptField, useIsBlank } from "../composer/PromptField";
import { useField } from "../lib/forms";
import { FormDialog } from "../ui/Dialog";

const WAYS = [
  { id: "fresh", name: "This session, in a new conversation with a recap" },
  { id: "workspace", name: "A new session, with a conversation of its own" },
  { id: "follow_up", name: "A new session that takes over this conversation" },
] as const;

/** Sends a prompt to the same workspace, but to another conversation or session. */
export function FollowUpDialog({ session }: { session: Session }) {
  const form = `follow-up.${session.id}`;
  const draft = Draft.named(form);
  const isBlank = useIsBlank(draft);
  const [way, setWay] = useField<(typeof WAYS)[number]["id"]>(form, "way", "fresh");
  const send = async () => {
    const id = await draft.send(async (turn) => {
      if (way !== "fresh") {
        const body = { ...turn, agent: session.agent, [way]: session.id };
        return (await data(api.POST("/v1/sessions", { body }))).id;
      }
      const body = { ...turn, fresh: true };
      await api.POST("/v1/sessions/{id}/turns", { ...on(session.id), body });
      return session.id;
    });
    openToWrite(id);
  };
  return (
    <FormDialog
      name={form}
      title="Continue in this workspace"
      action="Continue"
      icon={Play}
      isIncomplete={isBlank}
      onSubmit={send}
    >
      <div className="composer plain">
        <PromptField draft={draft} placeholder="What should the agent do?" onEnter={() => {}} />
      </div>
      <div className="choices">
        {WAYS.map(({ id, name }) => (
          <label key={id}>
            <input type="radio" name="way" checked={id === way} onChange={() => setWay(id)} />
            {name}
          </label>
        ))}
      </div>
    </FormDialog>
  );
}
