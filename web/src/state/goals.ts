import type { Failure, Goal, Session } from "../api/types";

type Cause = Pick<Failure, "code" | "message">;

export const hasRunningGoal = ({ goal }: Session) => goal?.status === "running";

/** Its goal, if that has ended short of what was asked and nobody has acted on it since. */
export function shortfallOf({ goal, workspace, archived_at }: Session): Goal | undefined {
  if (!goal || goal.dismissed || archived_at) return undefined;
  if (workspace.repos.some((repo) => repo.landed)) return undefined;
  const isShort = goal.status === "met" ? goal.error : ["exhausted", "stuck"].includes(goal.status);
  return isShort ? goal : undefined;
}

const isOfBudget = (cause: Cause | null | undefined) =>
  cause?.code === "budget_reached" || cause?.code === "budget_unmeasurable";

/** Why a budget holds its queue or has ended its goal. A change to that budget lets it go on. */
export function budgetStopOf(session: Session): Cause | undefined {
  const { blocked } = session;
  // With `until`, the budget has changed and the turn is about to be retried.
  if (blocked?.until) return undefined;
  return [blocked, shortfallOf(session)?.error].find(isOfBudget) ?? undefined;
}

export function goalLabel(session: Session): string {
  const { goal } = session;
  if (goal?.status === "running") return `Goal round ${goal.round}/${goal.max_rounds}`;
  if (goal?.status === "met" && shortfallOf(session)) return "Goal met, not landed";
  return `Goal ${goal?.status}`;
}
