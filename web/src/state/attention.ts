import { api, on } from "../api/client";
import { useStore } from "../lib/store";
import { heldOf, stallOf } from "./pullRequests";
import { useMisfired } from "./schedules";
import { sessions } from "./sessions";
import { conditionOf } from "./stage";

export const dismiss = (id: string) => api.PUT("/v1/sessions/{id}/dismissal", on(id));
export const undismiss = (id: string) => api.DELETE("/v1/sessions/{id}/dismissal", on(id));

/** What waits for a person, by kind. What an agent asks is oldest first, the rest newest first. */
export function useAttention() {
  const all = (useStore(sessions) ?? []).toSorted((a, b) =>
    b.updated_at.localeCompare(a.updated_at),
  );
  // What becomes of a reviewer is shown with the goal that it reviews for.
  const shown = all.filter(({ dismissed, reviews }) => !dismissed && !reviews);
  const oldestFirst = all.toReversed();
  const budgets = shown.filter((session) => conditionOf(session) === "budget");
  // Never dismissed: dropping the goal is what takes one away.
  const goals = all.filter((session) => conditionOf(session) === "goal");
  const misfired = useMisfired();
  const failed = shown.filter((session) => conditionOf(session) === "failed");
  const blocked = shown.filter((session) => conditionOf(session) === "blocked");
  const replies = shown.filter((session) => conditionOf(session) === "reply");
  const finished = shown.filter((session) => conditionOf(session) === "finished");
  const approvals = oldestFirst.flatMap((session) =>
    session.pending.map((approval) => ({ session, approval })),
  );
  const questions = oldestFirst.flatMap((session) =>
    (session.questions ?? []).map((question) => ({ session, question })),
  );
  const comments = oldestFirst.flatMap((session) =>
    heldOf(session).map((comment) => ({ session, comment })),
  );
  const stalled = all.filter(stallOf);
  const urgent = approvals.length + questions.length;
  const others = {
    comments,
    stalled,
    budgets,
    goals,
    misfired,
    failed,
    blocked,
    replies,
    finished,
  };
  const count = Object.values(others).reduce((sum, items) => sum + items.length, urgent);
  return { approvals, questions, ...others, urgent, count };
}
