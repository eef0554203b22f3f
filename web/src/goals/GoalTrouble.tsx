import { FileDiff, Play } from "lucide-react";
import type { Session } from "../api/types";
import { plural } from "../lib/format";
import { Link, sessionPath } from "../lib/router";
import { LandButton } from "../review/LandButton";
import { cancel, resumeGoal } from "../session/actions";
import { shortfallOf } from "../state/goals";
import { Button } from "../ui/Button";
import { Problem } from "../ui/Problem";
import { nextBound } from "./GoalDialog";

/** Why a goal has ended short of what was asked, and the ways on. */
export function GoalTrouble({ session }: { session: Session }) {
  const { id } = session;
  const goal = shortfallOf(session);
  if (!goal) return null;
  const more = nextBound(goal) - goal.max_rounds;
  const failure = goal.error ?? { message: `the goal is ${goal.status}` };
  return (
    <div className="goal-trouble">
      <Problem failure={failure}>
        {goal.status === "met" ? (
          <LandButton session={session} />
        ) : (
          <Button icon={Play} data-key="r" onClick={() => resumeGoal(id)}>
            {more > 0 ? `Give it ${plural(more, "more round")}` : "Resume"}
          </Button>
        )}
        <Link className="button quiet" to={sessionPath(id, "review")} data-key="v">
          <FileDiff /> Review
        </Link>
        <Button look="quiet" onClick={() => cancel(id)}>
          Drop the goal
        </Button>
      </Problem>
    </div>
  );
}
