import { ArrowUp, Navigation, Square, Target, Zap } from "lucide-react";
import { useState } from "react";
import { api, data, on } from "../api/client";
import type { EventOf, Session } from "../api/types";
import { BoundsFields } from "../goals/BoundsFields";
import { useBounds } from "../goals/bounds";
import { compact, money } from "../lib/format";
import { hasKeyboard, MOD } from "../lib/keys";
import { useStore } from "../lib/store";
import { cancel } from "../session/actions";
import { hasRunningGoal } from "../state/goals";
import { isWorking } from "../state/stage";
import type { Feed } from "../transcript/Feed";
import { Button, IconButton } from "../ui/Button";
import { useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { Draft } from "./Draft";
import { useComposerFocus } from "./focus";
import { Plan } from "./Plan";
import { AttachButton, PromptField, useIsBlank } from "./PromptField";
import { Queue } from "./Queue";
import { Settings, Unenforced } from "./Settings";
import { useChoices } from "./useChoices";

/** What a prompt does about a turn in progress. With neither, it is queued. */
interface Urgency {
  steer?: boolean;
  interrupt?: boolean;
}

export function Composer({ session, feed }: { session: Session; feed: Feed }) {
  const draft = Draft.named(session.id);
  const { plan, usage, commands } = useStore(feed.standing);
  const box = useComposerFocus(session.id, draft);
  const choices = useChoices(session);
  const { isBusy, error, submit } = useSubmit();
  const [isBlank, working] = [useIsBlank(draft), isWorking(session)];
  const canSteer = working && session.runtime === "acp";
  // A prompt joins a goal that is running, and cannot bring another.
  const bounds = useBounds(session.id, session.workspace.worktree && !hasRunningGoal(session));
  const [wantsBounds, setWantsBounds] = useState(false);
  const showsBounds = wantsBounds || !bounds.isEmpty;
  const dropBounds = () => {
    bounds.clear();
    setWantsBounds(false);
  };

  const send = (urgency: Urgency = {}) => {
    if (isBlank || !(urgency.steer || bounds.isValid)) return;
    void submit(async () => {
      const sent = await draft.send((turn) => {
        // A running turn keeps its settings, so what is picked waits for the next prompt.
        const picked = urgency.steer ? {} : { settings: choices.settings, ...bounds.request };
        const body = { ...turn, ...picked, ...urgency };
        return data(api.POST("/v1/sessions/{id}/turns", { ...on(session.id), body }));
      });
      if (!urgency.steer) {
        dropBounds();
        choices.markSent(sent.number);
      }
      await feed.follow();
    });
  };

  return (
    <div className="composer-area column">
      {error && <Problem failure={error} />}
      <div className="tray">
        {plan && plan.entries.length > 0 && <Plan entries={plan.entries} />}
        <Queue session={session} draft={draft} />
        {showsBounds && (
          <section
            className="bounds"
            aria-label="Goal and budget"
            onFocus={() => setWantsBounds(true)}
          >
            <BoundsFields bounds={bounds} />
          </section>
        )}
      </div>
      <div ref={box} className="composer">
        <PromptField
          draft={draft}
          placeholder={working ? "Queue a follow-up…" : `Message ${session.agent}…`}
          commands={commands?.commands}
          onEnter={(event) => {
            if (event.shiftKey || !hasKeyboard()) return;
            event.preventDefault();
            if (event.metaKey || event.ctrlKey) send({ interrupt: true });
            else send({ steer: canSteer && event.altKey });
          }}
        />
        <div className="composer-bar">
          <AttachButton draft={draft} />
          <IconButton
            icon={Target}
            label="Goal and budget"
            aria-expanded={showsBounds}
            onClick={() => (showsBounds ? dropBounds() : setWantsBounds(true))}
          />
          <Settings session={session} feed={feed} choices={choices} />
          {usage && <Usage usage={usage} />}
          {canSteer && !isBlank && (
            <Button
              look="quiet"
              className="steer"
              icon={Navigation}
              aria-label="Steer"
              title="Steer: put this into the running turn"
              aria-keyshortcuts="Alt+Enter"
              onClick={() => send({ steer: true })}
            >
              <span className="desk-only">Steer</span>
            </Button>
          )}
          {working && !isBlank && (
            <IconButton
              icon={Zap}
              label="Interrupt and send"
              aria-keyshortcuts={`${MOD === "⌘" ? "Meta" : "Control"}+Enter`}
              onClick={() => send({ interrupt: true })}
            />
          )}
          {/* Beside Queue and never in its place, where a second click would land. */}
          {working && isBlank && (
            <IconButton
              className="send halt"
              icon={Square}
              label={hasRunningGoal(session) ? "Interrupt and cancel the goal" : "Interrupt"}
              onClick={() => cancel(session.id)}
            />
          )}
          <IconButton
            look="primary"
            className="send"
            icon={ArrowUp}
            label={working ? "Queue" : "Send"}
            disabled={isBlank || !bounds.isValid}
            isBusy={isBusy}
            onClick={() => send()}
          />
        </div>
        {session.unenforced && <Unenforced reason={session.unenforced} />}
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
