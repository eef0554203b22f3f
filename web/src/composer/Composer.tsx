import { ArrowUp, Square, Zap } from "lucide-react";
import { useState } from "react";
import { api, data, on } from "../api/client";
import type { ApprovalPolicy, EventOf, Session } from "../api/types";
import { compact, money } from "../lib/format";
import { hasKeyboard, MOD } from "../lib/keys";
import { useStore } from "../lib/store";
import { cancel } from "../session/actions";
import { isWorking } from "../state/stage";
import type { Feed } from "../transcript/Feed";
import { IconButton } from "../ui/Button";
import { Picker } from "../ui/bits";
import { useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { Draft } from "./Draft";
import { Plan } from "./Plan";
import { PolicyPicker } from "./PolicyPicker";
import { AttachButton, PromptField, useIsBlank } from "./PromptField";
import { Queue } from "./Queue";

/** Settings that go with the next prompt. */
interface Choices {
  model?: string;
  mode?: string;
  approve?: ApprovalPolicy;
}

export function Composer({ session, feed }: { session: Session; feed: Feed }) {
  const draft = Draft.named(session.id);
  const { plan, usage, commands, options } = useStore(feed.standing);
  const [choices, setChoices] = useState<Choices>({});
  const { isBusy, error, submit } = useSubmit();
  const [isBlank, working] = [useIsBlank(draft), isWorking(session)];

  const send = (interrupt: boolean) => {
    if (isBlank) return;
    void submit(async () => {
      await draft.send((turn) => {
        const body = { ...turn, ...choices, interrupt };
        return data(api.POST("/v1/sessions/{id}/turns", { ...on(session.id), body }));
      });
      // A model or mode is the session's only once the agent has taken it.
      setChoices(working ? choices : {});
      await feed.follow();
    });
  };
  const setting = (name: "model" | "mode", label: string) =>
    options?.[name] && (
      <Picker
        label={label}
        value={choices[name] ?? session[name] ?? options[name].current}
        options={options[name].available}
        onChange={(id) => setChoices({ ...choices, [name]: id })}
      />
    );

  return (
    <div className="composer-area column">
      {error && <Problem failure={error} />}
      <div className="tray">
        {plan && plan.entries.length > 0 && <Plan entries={plan.entries} />}
        <Queue session={session} draft={draft} />
      </div>
      <div className="composer">
        <PromptField
          draft={draft}
          placeholder={working ? "Queue a follow-up…" : `Message ${session.agent}…`}
          commands={commands?.commands}
          onEnter={(event) => {
            if (event.shiftKey || !hasKeyboard()) return;
            event.preventDefault();
            send(event.metaKey || event.ctrlKey);
          }}
        />
        <div className="composer-bar">
          <AttachButton draft={draft} />
          <div className="composer-settings">
            {setting("model", "Model")}
            {setting("mode", "Mode")}
            <PolicyPicker
              value={choices.approve ?? session.approve}
              onChange={(approve) => setChoices({ ...choices, approve })}
            />
          </div>
          {usage && <Usage usage={usage} />}
          {working && !isBlank && (
            <IconButton
              icon={Zap}
              label="Interrupt and send"
              aria-keyshortcuts={`${MOD === "⌘" ? "Meta" : "Control"}+Enter`}
              onClick={() => send(true)}
            />
          )}
          {working && isBlank ? (
            <IconButton
              className="send halt"
              icon={Square}
              label="Interrupt"
              onClick={() => cancel(session.id)}
            />
          ) : (
            <IconButton
              look="primary"
              className="send"
              icon={ArrowUp}
              label={working ? "Queue" : "Send"}
              disabled={isBlank}
              isBusy={isBusy}
              onClick={() => send(false)}
            />
          )}
        </div>
      </div>
    </div>
  );
}

function Usage({ usage: { used, size, cost } }: { usage: EventOf<"usage"> }) {
  const percent = size > 0 ? Math.min(100, Math.round((100 * used) / size)) : 0;
  const label = `${compact(used)} of ${compact(size)} tokens of context used`;
  return (
    <span className="usage" title={label}>
      <svg viewBox="0 0 16 16" role="img" aria-label={label} data-high={percent >= 80}>
        <circle cx="8" cy="8" r="6" opacity="0.25" />
        <circle cx="8" cy="8" r="6" pathLength="100" strokeDasharray={`${percent} 100`} />
      </svg>
      <span className="desk-only">{percent}%</span>
      {cost && <span>{money(cost.amount, cost.currency)}</span>}
    </span>
  );
}
