import {
  Brain,
  FileDiff,
  GitFork,
  type LucideIcon,
  Navigation,
  ScrollText,
  ShieldCheck,
  ShieldX,
  SquareTerminal,
  Undo2,
} from "lucide-react";
import { memo, useState } from "react";
import type { EventOf, Turn } from "../api/types";
import { capitalised, compact, dateTime, duration, money, plural, sentence } from "../lib/format";
import { Link, sessionPath } from "../lib/router";
import { Exchange } from "../questions/Exchange";
import { reviewedTurn } from "../review/scope";
import { ForkDialog, RewindDialog } from "../session/HistoryDialogs";
import { hasRun } from "../state/turns";
import { Markdown } from "../text/Markdown";
import { Message } from "../text/Message";
import { Output } from "../text/Output";
import { CopyButton, IconButton } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { Aside } from "./Aside";
import { Compaction } from "./Compaction";
import { Fold } from "./Fold";
import { Notice } from "./Notice";
import { Picture } from "./Picture";
import type { TranscriptRow } from "./rows";
import { SentAttachments } from "./SentAttachments";
import { Call } from "./Subagent";
import { Words } from "./Words";

const PROMPT_CHARS = 1200;

interface Props {
  entry: TranscriptRow;
  turn: Turn | undefined;
  root: string;
  hasFiles: boolean;
  /** The agent is at work, and this is the last row. */
  isLatest: boolean;
  /** Its text is a program's output. */
  isPlain: boolean;
  /** The address leads to it, as a search hit's does. */
  isMarked: boolean;
}

export const Row = memo((props: Props) => (
  <div
    className={`row is-${props.entry.kind}`}
    data-retracted={props.turn?.retracted || undefined}
    aria-current={props.isMarked || undefined}
  >
    <Content {...props} />
  </div>
));

function Content({ entry, turn, root, hasFiles, isLatest, isPlain }: Props) {
  switch (entry.kind) {
    case "prompt":
      return <Prompt event={entry} turn={turn} />;
    case "text":
      return <Words text={entry.text} isPlain={isPlain} />;
    case "thought":
      return (
        <Fold heading={heading(Brain, isLatest ? "Thinking…" : "Thought", entry.text)}>
          {() => <Markdown text={entry.text} />}
        </Fold>
      );
    case "tool":
      return <Call row={entry} root={root} isTurnOver={Boolean(turn?.ended_at)} />;
    case "image":
      return <Picture type={entry.mime_type} data={entry.data} alt="Sent by the agent" />;
    case "compaction":
      return <Compaction event={entry} isTurnOver={Boolean(turn?.ended_at)} />;
    case "question_asked":
      return <Exchange question={entry} />;
    case "question_answered":
      return <Exchange question={entry.question} answer={entry} />;
    case "approval_answered": {
      const isAllowed = entry.option?.kind.startsWith("allow");
      const answer = `You answered: ${entry.option?.name ?? "Reject"}`;
      return <Aside icon={isAllowed ? ShieldCheck : ShieldX}>{answer}</Aside>;
    }
    case "script": {
      const name = entry.script === "setup" ? "Set-up" : capitalised(entry.script);
      return (
        <Fold heading={heading(SquareTerminal, name, entry.text)} isOpen={isLatest}>
          {() => <Output text={entry.text} label={`${name} output`} isLive />}
        </Fold>
      );
    }
    case "diagnostic":
      return (
        <Fold heading={heading(ScrollText, "Agent log", entry.text)}>
          {() => <Output text={entry.text} label="Agent log" />}
        </Fold>
      );
    case "notice":
      return <Notice event={entry} />;
    case "checkpoint":
      return (
        <Aside icon={FileDiff}>
          <Link
            to={sessionPath(entry.session, "review")}
            onClick={() => reviewedTurn.set({ session: entry.session, turn: entry.turn ?? null })}
          >
            Changed {plural(entry.files_changed, "file")}
          </Link>
          {entry.commit && <span className="mono"> · {entry.commit.slice(0, 7)}</span>}
        </Aside>
      );
    case "rewound":
      return <Aside icon={Undo2}>Rewound to before turn {entry.from}</Aside>;
    case "forked":
      return (
        <Aside icon={GitFork}>
          Forked from <Link to={sessionPath(entry.source)}>{entry.name}</Link>
        </Aside>
      );
    case "turn_ended":
      return <TurnEnd event={entry} turn={turn} canFork={hasFiles} />;
    default:
      return null;
  }
}

function heading(Icon: LucideIcon, name: string, text: string) {
  const preview = text.trimStart().slice(0, 160).split("\n")[0]?.replace(/[*`#]/g, "");
  return (
    <>
      <Icon />
      <span className="fixed">{name}</span>
      <span className="clip faint">{preview}</span>
    </>
  );
}

function Prompt({ event, turn }: { event: EventOf<"prompt">; turn: Turn | undefined }) {
  const [isWhole, setWhole] = useState(event.text.length <= PROMPT_CHARS);
  const rewind = (turn: number) => openDialog(<RewindDialog id={event.session} turn={turn} />);
  return (
    <div className="prompt" data-steered={Boolean(turn?.steered_into)}>
      <div className="prompt-text">
        {turn?.steered_into && (
          <div className="note">
            <Navigation /> Steered into turn {turn.steered_into}
          </div>
        )}
        {isWhole ? event.text : `${event.text.slice(0, PROMPT_CHARS)}… `}
        {!isWhole && (
          <button type="button" className="link" onClick={() => setWhole(true)}>
            Show all
          </button>
        )}
        {event.attachments.length > 0 && <SentAttachments event={event} />}
      </div>
      <div className="prompt-actions">
        {turn?.retracted && <span className="note">Retracted</span>}
        <CopyButton text={event.text} label="Copy prompt" />
        {turn && hasRun(turn) && !turn.retracted && (
          <IconButton icon={Undo2} label="Rewind to here" onClick={() => rewind(turn.number)} />
        )}
      </div>
    </div>
  );
}

function TurnEnd(props: { event: EventOf<"turn_ended">; turn?: Turn; canFork: boolean }) {
  const { event, turn } = props;
  const tookMs = Date.parse(event.at) - Date.parse(turn?.started_at ?? event.at);
  const isWithdrawn = event.status === "cancelled" && turn?.delivered === false;
  const facts = [
    `Turn ${event.turn} ${isWithdrawn ? "withdrawn" : event.status}`,
    turn?.origin === "agent" && "begun by the agent",
    tookMs >= 1000 && duration(tookMs),
    event.usage && `${compact(event.usage.total_tokens)} tokens`,
    event.cost && money(event.cost.amount, event.cost.currency),
  ];
  return (
    <>
      {event.error && event.status !== "cancelled" && (
        <Message className="turn-error bad" text={sentence(event.error.message)} />
      )}
      <div className="turn-end">
        <span title={dateTime(event.at)}>{facts.filter(Boolean).join(" · ")}</span>
        {props.canFork && turn && hasRun(turn) && !turn.retracted && (
          <IconButton
            icon={GitFork}
            label="Fork from here"
            onClick={() => openDialog(<ForkDialog id={event.session} turn={turn.number} />)}
          />
        )}
      </div>
    </>
  );
}
