import { useEffect } from "react";
import { api, data, on } from "../api/client";
import type { Session } from "../api/types";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { heldOf, stallOf } from "./pullRequests";
import { useMisfired } from "./schedules";
import { sessions } from "./sessions";
import { conditionOf } from "./stage";

const MOST_DISMISSED = 2000;

/** By session id: how far it had come when it was dismissed. A later turn brings it back. */
const dismissed = saved<Record<string, { turns: number; seq: number }>>("dismissed", {});

export function dismiss(session: Session, turns: number): void {
  const entry = [session.id, { turns, seq: session.last_seq }] as const;
  dismissed.update((all) =>
    Object.fromEntries([...Object.entries(all), entry].slice(-MOST_DISMISSED)),
  );
}

export function undismiss(id: string): void {
  dismissed.update(({ [id]: _, ...rest }) => rest);
}

/** What waits for a person, by kind. What an agent asks is oldest first, the rest newest first. */
export function useAttention() {
  const hidden = useStore(dismissed);
  const all = (useStore(sessions) ?? []).toSorted((a, b) =>
    b.updated_at.localeCompare(a.updated_at),
  );
  // What becomes of a reviewer is shown with the goal that it reviews for.
  const shown = all.filter(({ id, reviews }) => !hidden[id] && !reviews);
  const oldestFirst = all.toReversed();
  const budgets = shown.filter((session) => conditionOf(session) === "budget");
  // Not dismissed in the browser: dropping the goal is what takes one away.
  const goals = all.filter((session) => conditionOf(session) === "goal");
  const misfired = useMisfired();
  const failed = shown.filter((session) => conditionOf(session) === "failed");
  const blocked = shown.filter((session) => conditionOf(session) === "blocked");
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
  const others = { comments, stalled, budgets, goals, misfired, failed, blocked, finished };
  const count = Object.values(others).reduce((sum, items) => sum + items.length, urgent);
  return { approvals, questions, ...others, urgent, count };
}

/** A transcript also grows when an idle run is released, so only the turns can tell. */
export function useDismissalExpiry(): void {
  const hidden = useStore(dismissed);
  const moved = useStore(sessions)?.find(
    ({ id, last_seq }) => last_seq > (hidden[id]?.seq ?? Infinity),
  );
  const [id, seq] = [moved?.id, moved?.last_seq];
  useEffect(() => {
    if (id === undefined || seq === undefined) return;
    const settle = (now: Session) => {
      const turns = now.turns?.length ?? 0;
      if (turns === dismissed.get()[id]?.turns) dismiss(now, turns);
      else undismiss(id);
    };
    data(api.GET("/v1/sessions/{id}", on(id))).then(settle, () => {});
  }, [id, seq]);
}
