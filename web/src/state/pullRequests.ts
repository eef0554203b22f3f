import type { Failure, PullRequest, Session } from "../api/types";

export function openPullOf({ pull_request: pull }: Session): PullRequest | undefined {
  return pull?.state === "open" ? pull : undefined;
}

export const heldOf = (session: Session) => session.held_comments ?? [];

/** Why its pull request waits for a person. A problem that can be retried passes by itself. */
export function stallOf(session: Session): { label: string; failure: Failure } | undefined {
  const { problem, watch } = openPullOf(session) ?? {};
  if (problem && !problem.retryable) return { label: "Forge not reachable", failure: problem };
  return watch?.paused ? { label: "Watch paused", failure: watch.paused } : undefined;
}
