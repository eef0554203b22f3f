import { CircleCheck, Columns3, Eye, ShieldAlert, Target, TriangleAlert } from "lucide-react";
import type { Goal, Session } from "../api/types";
import { attemptsPath, Link, sessionPath } from "../lib/router";
import { goalLabel, shortfallOf } from "../state/goals";

function toneOf(session: Session): string {
  const status = session.goal?.status;
  if (status === "met") return shortfallOf(session) ? "is-approval" : "is-good";
  if (status === "running") return "is-running";
  return status === "cancelled" ? "" : "is-failed";
}

/** How a session's goal stands, and which attempt it is. */
export function GoalFacts({ session }: { session: Session }) {
  const { id, goal, attempt } = session;
  if (!goal && !attempt) return null;
  return (
    <span className="work-facts">
      <GoalTags session={session} />
      {attempt && (
        <Link className="tag" to={attemptsPath(id)}>
          <Columns3 /> Compare attempts
        </Link>
      )}
    </span>
  );
}

export function GoalTags({ session }: { session: Session }) {
  const { goal } = session;
  if (!goal) return null;
  return (
    <>
      <span className={`tag ${toneOf(session)}`}>
        {goal.status === "met" ? <CircleCheck /> : <Target />} {goalLabel(session)}
      </span>
      <VerdictTag goal={goal} />
      {goal.passed_at_start && (
        <span className="tag is-approval" title="The command passed before any work was done">
          <TriangleAlert /> Passed at the start
        </span>
      )}
      {goal.protected.length > 0 && (
        <span className="tag is-approval" title={goal.protected.join("\n")}>
          <ShieldAlert /> Changes protected files
        </span>
      )}
    </>
  );
}

export function verdictOf({ review, review_by }: Goal): string {
  if (!review?.verdict) return `${review_by} gave no verdict`;
  return `${review_by} ${review.verdict.approved ? "approves" : "asks for changes"}`;
}

function VerdictTag({ goal }: { goal: Goal }) {
  const { review } = goal;
  if (!review) return null;
  const tone = review.outdated ? "" : review.verdict?.approved ? "is-good" : "is-approval";
  const words = (
    <>
      <Eye />
      <span className="clip">
        {verdictOf(goal)}
        {review.outdated && " (outdated)"}
      </span>
    </>
  );
  if (!review.session) return <span className={`tag ${tone}`}>{words}</span>;
  return (
    <Link className={`tag ${tone}`} to={sessionPath(review.session)} title="The reviewer's session">
      {words}
    </Link>
  );
}
