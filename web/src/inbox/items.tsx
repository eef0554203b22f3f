import { ArrowUp, Check, CircleStop, FileDiff, Reply } from "lucide-react";
import { type ReactNode, useState } from "react";
import { api, data, on } from "../api/client";
import { useDetail, useWorkSize, versionOf } from "../api/queries";
import type { Session } from "../api/types";
import { Draft } from "../composer/Draft";
import { PromptField, useIsBlank } from "../composer/PromptField";
import { useChoices } from "../composer/useChoices";
import { GoalFacts } from "../goals/GoalFacts";
import { GoalTrouble } from "../goals/GoalTrouble";
import { plural } from "../lib/format";
import { hasKeyboard } from "../lib/keys";
import { Link, navigate, sessionPath } from "../lib/router";
import { NodeTag } from "../nodes/NodeTag";
import { PullRequestFacts } from "../remotes/PullRequestFacts";
import { PullRequestTrouble } from "../remotes/PullRequestTrouble";
import { LandButton } from "../review/LandButton";
import { Overlaps } from "../review/Overlaps";
import { WorkFacts, WorkTrouble } from "../review/WorkFacts";
import { Trouble } from "../session/Trouble";
import { dismiss, undismiss } from "../state/attention";
import { descriptionOf, withoutDescription } from "../state/descriptions";
import { projectName } from "../state/stage";
import { hasRun, printsOutput } from "../state/turns";
import { Aside } from "../transcript/Aside";
import { Words } from "../transcript/Words";
import { Button, IconButton } from "../ui/Button";
import { Age, LineCounts } from "../ui/bits";
import { useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { StatusIcon } from "../ui/Status";
import { toast } from "../ui/Toasts";
import { BudgetTrouble } from "../usage/BudgetTrouble";

const REPLY_CHARS = 360;

interface Props {
  session: Session;
}

export function Item({
  session,
  children,
  extra,
}: Props & { children: ReactNode; extra?: ReactNode }) {
  return (
    <article
      className="card item"
      aria-label={session.name}
      tabIndex={-1}
      data-stop
      onKeyDown={({ key, target, currentTarget }) => {
        if (key === "Enter" && target === currentTarget) navigate(sessionPath(session.id));
      }}
    >
      <header>
        <StatusIcon session={session} />
        <Link className="item-name clip" to={sessionPath(session.id)}>
          {session.name}
        </Link>
        <span className="faint clip grow">
          {[projectName(session), session.agent, session.agent_title].filter(Boolean).join(" · ")}
        </span>
        <NodeTag session={session} />
        <Age time={session.updated_at} />
        {extra}
      </header>
      {children}
    </article>
  );
}

function Dismiss({ session: { id, name } }: Props) {
  const hide = async () => {
    await dismiss(id);
    toast(`Dismissed \`${name}\`.`, { undo: () => undismiss(id) });
  };
  return <IconButton icon={Check} label="Dismiss" data-key="e" onClick={hide} />;
}

export function Failed({ session }: Props) {
  const detail = useDetail(session.id, versionOf(session)).data;
  return (
    <Item session={session} extra={<Dismiss session={session} />}>
      <GoalFacts session={session} />
      {detail && <Trouble session={{ ...detail, ...session }} />}
    </Item>
  );
}

export function OverBudget({ session }: Props) {
  const detail = useDetail(session.id, versionOf(session)).data;
  return (
    <Item session={session} extra={<Dismiss session={session} />}>
      <GoalFacts session={session} />
      {detail && <BudgetTrouble session={{ ...detail, ...session }} />}
    </Item>
  );
}

export function ShortOfGoal({ session }: Props) {
  return (
    <Item session={session}>
      <GoalFacts session={session} />
      <GoalTrouble session={session} />
    </Item>
  );
}

export function Stalled({ session }: Props) {
  return (
    <Item session={session}>
      <PullRequestFacts session={session} />
      <PullRequestTrouble session={session} />
    </Item>
  );
}

/** The start of a reply, cut between paragraphs where it can be. */
function excerpt(reply: string): string {
  if (reply.length <= REPLY_CHARS) return reply;
  const paragraph = reply.lastIndexOf("\n\n", REPLY_CHARS);
  return paragraph > 0 ? reply.slice(0, paragraph) : `${reply.slice(0, REPLY_CHARS)}…`;
}

export function Finished({ session }: Props) {
  const detail = useDetail(session.id, versionOf(session)).data;
  const { count, lines } = useWorkSize(session);
  const [isReplying, setReplying] = useState(false);
  const hasGivenUp = session.awaits_reply && session.status === "cancelled";
  // An earlier turn's reply is not what the agent now waits for an answer to.
  const turns = session.awaits_reply ? detail?.turns?.filter(hasRun).slice(-1) : detail?.turns;
  const reply = turns
    ?.map((turn) => (turn.retracted ? "" : (turn.reply ?? "")))
    .map((text) => (descriptionOf(session) ? withoutDescription(text) : text))
    .findLast(Boolean);
  return (
    <Item session={session} extra={<Dismiss session={session} />}>
      <div className="item-reply">
        {detail && (reply || !hasGivenUp) && (
          <Words
            text={excerpt(reply ?? session.title)}
            isPlain={printsOutput({ ...detail, ...session })}
          />
        )}
        {hasGivenUp && (
          <Aside icon={CircleStop}>
            The agent stopped its turn, and waits to be told what to do.
          </Aside>
        )}
      </div>
      <GoalFacts session={session} />
      <PullRequestFacts session={session} />
      <WorkFacts session={session} />
      <WorkTrouble session={session} />
      <Overlaps session={session} />
      <div className="actions">
        {count > 0 && (
          <Link className="button" to={sessionPath(session.id, "review")} data-key="v">
            <FileDiff /> Review {plural(count, "file")} <LineCounts of={lines} />
          </Link>
        )}
        {count > 0 && session.workspace.worktree && <LandButton session={session} />}
        <Button
          look="quiet"
          icon={Reply}
          data-key="i"
          aria-expanded={isReplying}
          onClick={() => setReplying(!isReplying)}
        >
          Reply
        </Button>
      </div>
      {isReplying && <QuickReply session={{ ...detail, ...session }} />}
    </Item>
  );
}

const focusField = (box: HTMLElement | null) => box?.querySelector("textarea")?.focus();

function QuickReply({ session }: Props) {
  const draft = Draft.named(session.id);
  const isBlank = useIsBlank(draft);
  const { isBusy, error, submit } = useSubmit();
  const { settings, markSent } = useChoices(session);
  const send = () =>
    submit(async () => {
      const sent = await draft.send((turn) => {
        const body = { ...turn, settings };
        return data(api.POST("/v1/sessions/{id}/turns", { ...on(session.id), body }));
      });
      markSent(sent.number);
    });
  return (
    <>
      <div ref={focusField} className="composer plain">
        <PromptField
          draft={draft}
          placeholder={`Message ${session.agent}…`}
          onEnter={(event) => {
            if (event.shiftKey || !hasKeyboard()) return;
            event.preventDefault();
            if (!isBlank) void send();
          }}
        />
        <IconButton
          look="primary"
          className="send"
          icon={ArrowUp}
          label="Send"
          disabled={isBlank}
          isBusy={isBusy}
          onClick={send}
        />
      </div>
      {error && <Problem failure={error} />}
    </>
  );
}
