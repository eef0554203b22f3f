import { CalendarClock, Eye, Square, Wallet } from "lucide-react";
import type { Session } from "../api/types";
import { sentence } from "../lib/format";
import { Link, sessionPath } from "../lib/router";
import { UnconfinedTag } from "../nodes/UnconfinedWarning";
import { cancel } from "../session/actions";
import { hasRunningGoal } from "../state/goals";
import { Message } from "../text/Message";
import { Button } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { limitsOf } from "../usage/amounts";
import { BudgetDialog } from "../usage/BudgetDialog";
import { useBudgets } from "../usage/useBudgets";
import { GoalDialog } from "./GoalDialog";
import { GoalFacts } from "./GoalFacts";

/** Above every view of a session that has a goal or a budget, or is part of a larger task. */
export function TaskBar({ session }: { session: Session }) {
  const { id, goal, budget, attempt, schedule, reviews } = session;
  if (!(goal || budget || attempt || schedule || reviews)) return null;
  const isRunning = hasRunningGoal(session);
  const failure = isRunning && goal?.error?.message.split("\n")[0];
  return (
    <section className="task-bar" aria-label="Task">
      <GoalFacts session={session} />
      {isRunning && session.approve === "all" && !session.sandbox && <UnconfinedTag />}
      {schedule && (
        <Link className="tag" to="/schedules">
          <CalendarClock /> <span className="clip">Schedule {schedule}</span>
        </Link>
      )}
      {reviews && (
        <Link className="tag" to={sessionPath(reviews, "review")}>
          <Eye /> The work that it reviews
        </Link>
      )}
      {failure && (
        <Message className="faint clip grow desk-only" text={`Last round: ${sentence(failure)}`} />
      )}
      <span className="actions">
        {budget && <BudgetButton session={session} />}
        {goal && (
          <Button look="quiet" onClick={() => openDialog(<GoalDialog session={session} />)}>
            Goal…
          </Button>
        )}
        {isRunning && (
          <Button className="desk-only" look="quiet" icon={Square} onClick={() => cancel(id)}>
            Cancel goal
          </Button>
        )}
      </span>
    </section>
  );
}

/** It shows the amount that is nearest to its limit. */
function BudgetButton({ session }: { session: Session }) {
  const own = useBudgets(session).data?.find((one) => one.session?.id === session.id);
  const nearest = own && limitsOf(own).toSorted((a, b) => b.part - a.part)[0];
  if (!nearest) return null;
  return (
    <Button
      look="quiet"
      icon={Wallet}
      title="Usage and budget"
      onClick={() => openDialog(<BudgetDialog session={session} />)}
    >
      <span className={nearest.part >= 1 ? "bad" : undefined}>{nearest.text}</span>
    </Button>
  );
}
