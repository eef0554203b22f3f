import { skipToken, useQuery } from "@tanstack/react-query";
import { Archive, ArchiveRestore, Clock, PencilLine, Play, RotateCw } from "lucide-react";
import type { ReactNode } from "react";
import { promptText } from "../api/queries";
import type { Session } from "../api/types";
import { GoalTrouble } from "../goals/GoalTrouble";
import { useStore } from "../lib/store";
import { QuestionCard } from "../questions/QuestionCard";
import { HeldComment } from "../remotes/HeldComment";
import { WorkTrouble } from "../review/WorkFacts";
import { hasRunningGoal } from "../state/goals";
import { namesNeeded } from "../state/needs";
import { heldOf } from "../state/pullRequests";
import { conditionOf, labelOf } from "../state/stage";
import { inRunOrder } from "../state/turns";
import type { Feed } from "../transcript/Feed";
import { Button } from "../ui/Button";
import { Elapsed } from "../ui/bits";
import { ConditionIcon } from "../ui/Status";
import { BudgetTrouble } from "../usage/BudgetTrouble";
import { ApprovalCard } from "./ApprovalCard";
import { restore, retry, setNeeds, start } from "./actions";
import { Trouble } from "./Trouble";

/** The end of a transcript: what the session is doing now, or what it waits for. */
export function Activity({ session, feed }: { session: Session; feed: Feed }) {
  return (
    <div className="activity">
      <Upcoming session={session} feed={feed} />
      {session.pending.map((approval) => (
        <section
          key={approval.id}
          className="card asking"
          aria-label="Approval"
          tabIndex={-1}
          data-stop
        >
          <ApprovalCard session={session} approval={approval} />
        </section>
      ))}
      {session.questions?.map((question) => (
        <section key={question.id} className="card asking" aria-label="Question">
          <QuestionCard session={session} question={question} />
        </section>
      ))}
      {!session.archived_at &&
        heldOf(session).map((comment) => (
          <section
            key={comment.id}
            className="card asking"
            aria-label="Held comment"
            tabIndex={-1}
            data-stop
          >
            <HeldComment session={session} comment={comment} />
          </section>
        ))}
      <State session={session} />
    </div>
  );
}

/** The next prompt, which is not in the transcript until it is delivered to the agent. */
function Upcoming({ session, feed }: { session: Session; feed: Feed }) {
  const turn = inRunOrder(session.turns).find(({ ended_at }) => !ended_at);
  const isInTranscript = useStore(feed.window)?.entries.some(
    (entry) => entry.kind === "prompt" && entry.turn === turn?.number,
  );
  const number = turn && !turn.delivered && !isInTranscript ? turn.number : null;
  const text = useQuery({
    queryKey: ["prompt", session.id, number],
    queryFn: number ? () => promptText(session.id, number) : skipToken,
  });
  if (!number) return null;
  return <div className="prompt-text is-upcoming">{text.data ?? turn?.title}</div>;
}

function Callout(props: { icon: ReactNode; text: string; children: ReactNode }) {
  return (
    <div className="callout">
      {props.icon}
      <div className="callout-text">{props.text}</div>
      <div className="actions">{props.children}</div>
    </div>
  );
}

function State({ session }: { session: Session }) {
  const { id } = session;
  const condition = conditionOf(session);
  const after =
    session.needs.length > 0 ? `, and then it waits for the merge of ${namesNeeded(session)}` : "";
  switch (condition) {
    case "failed":
      return <Trouble session={session} />;
    case "budget":
      return <BudgetTrouble session={session} />;
    case "goal":
      return <GoalTrouble session={session} />;
    case "blocked":
      return <WorkTrouble session={session} />;
    case "draft":
      return (
        <Callout
          icon={<PencilLine />}
          text={`This is a draft. Nothing runs until you start it${after}.`}
        >
          <Button look="primary" icon={Play} onClick={() => start(id)}>
            Start
          </Button>
        </Callout>
      );
    case "held":
      return (
        <Callout icon={<Clock />} text={`This starts after the merge of ${namesNeeded(session)}.`}>
          <Button icon={Play} onClick={() => setNeeds(id, [])}>
            Stop waiting
          </Button>
        </Callout>
      );
    case "paused":
      return (
        <Callout icon={<Clock />} text={`${labelOf(session)}.`}>
          <Button icon={RotateCw} onClick={() => retry(id)}>
            Retry now
          </Button>
        </Callout>
      );
    case "archived":
      return (
        <Callout icon={<Archive />} text="This session is archived.">
          <Button icon={ArchiveRestore} onClick={() => restore(id)}>
            Restore
          </Button>
        </Callout>
      );
    case "running":
    case "queued":
    case "stopping": {
      const turn = session.turns?.find(({ status }) => status === "running");
      const inChat = turn?.origin === "agent" ? "Working by itself" : "Working";
      const working = session.runtime === "pty" ? "Running in the terminal" : inChat;
      const running = turn?.delivered === false ? `Starting ${session.agent}` : working;
      const step = session.activity?.kind === "reviewing" ? labelOf(session) : "Checking the goal";
      const isBetweenRounds = hasRunningGoal(session) && session.status !== "running";
      const label = {
        running: isBetweenRounds ? step : running,
        queued: labelOf(session),
        stopping: "Stopping",
      }[condition];
      return (
        <div className="aside working">
          <ConditionIcon condition={condition} />
          <span>{label}</span>
          {turn?.started_at && <Elapsed since={turn.started_at} />}
        </div>
      );
    }
    default:
      return null;
  }
}
