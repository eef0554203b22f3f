import type { Activity, Session } from "../api/types";
import { baseName, dateTime } from "../lib/format";
import { budgetStopOf, goalLabel, hasRunningGoal, shortfallOf } from "./goals";
import { heldOf, stallOf } from "./pullRequests";

/** The board's columns. */
export type Stage = "backlog" | "running" | "needs_you" | "review" | "merged";

/** What a session is shown as. Every view derives from this, so no two can disagree. */
export type Condition =
  | "draft"
  | "held"
  | "queued"
  | "running"
  | "stopping"
  | "paused"
  | "approval"
  | "forge"
  | "budget"
  | "goal"
  | "failed"
  | "blocked"
  | "reply"
  | "finished"
  | "cancelled"
  | "idle"
  | "merged"
  | "archived";

const CONDITIONS: Record<Condition, { stage: Stage; label: string }> = {
  draft: { stage: "backlog", label: "Draft" },
  held: { stage: "backlog", label: "Waiting for others" },
  idle: { stage: "backlog", label: "Idle" },
  queued: { stage: "running", label: "Queued" },
  running: { stage: "running", label: "Running" },
  stopping: { stage: "running", label: "Stopping" },
  paused: { stage: "running", label: "Paused" },
  approval: { stage: "needs_you", label: "Needs approval" },
  forge: { stage: "needs_you", label: "Comments held" },
  budget: { stage: "needs_you", label: "Stopped by a budget" },
  goal: { stage: "needs_you", label: "Goal not met" },
  failed: { stage: "needs_you", label: "Failed" },
  blocked: { stage: "needs_you", label: "Cannot land" },
  reply: { stage: "needs_you", label: "Waiting for your reply" },
  finished: { stage: "review", label: "Finished" },
  cancelled: { stage: "review", label: "Cancelled" },
  merged: { stage: "merged", label: "Merged" },
  archived: { stage: "merged", label: "Archived" },
};

const ACTIVITY_LABELS: Record<Activity["kind"], string> = {
  awaiting_slot: "Waiting for a free slot",
  awaiting_workspace: "Waiting for its workspace",
  awaiting_operation: "Waiting for an operation",
  retrying: "Retrying",
  creating: "Being created",
  setting_up: "Setting up",
  checkpointing: "Saving its files",
  merging: "Merging",
  checking: "Running the check",
  fixing: "Fixing the merge",
  pushing: "Pushing",
  rewinding: "Rewinding",
  archiving: "Archiving",
  restoring: "Restoring",
  pruning: "Pruning",
  syncing: "Catching up with its target",
  describing: "Describing its work",
  publishing: "Publishing its pull request",
  reviewing: "Being reviewed",
  node_unreachable: "Node unreachable",
  provisioning: "Preparing its node",
  moving: "Moving",
  unknown: "Busy",
};

function isWorkBlocked({ work }: Session): boolean {
  return Boolean(work?.problem || work?.conflicts.length || work?.check?.status === "failed");
}

export function conditionOf(session: Session): Condition {
  const { status, blocked } = session;
  if (session.archived_at) return "archived";
  if (status === "waiting") return "approval";
  // A draft stays one when the sessions that it needs are merged.
  if (blocked?.code === "needs_unmet") return session.draft ? "draft" : "held";
  if (blocked?.code === "taken_over") return "running";
  if (budgetStopOf(session)) return "budget";
  if (blocked) return blocked.until ? "paused" : "failed";
  if (status === "queued" || status === "running" || status === "stopping") return status;
  // The goal's next round follows whatever has become of the last turn.
  if (hasRunningGoal(session) && status !== "draft") return "running";
  if (shortfallOf(session)) return "goal";
  if (status === "failed" || status === "interrupted") return "failed";
  if (session.runtime === "pty" && session.live) return "running";
  if (status === "draft") return session.queued > 0 ? "draft" : "idle";
  if (!session.activity && isWorkBlocked(session)) return "blocked";
  if (stallOf(session) || heldOf(session).length > 0) return "forge";
  if (session.awaits_reply && !session.dismissed) return "reply";
  if (session.workspace.repos.some((repo) => repo.landed)) return "merged";
  return status === "cancelled" ? "cancelled" : "finished";
}

export const stageOf = (session: Session) => CONDITIONS[conditionOf(session)].stage;

export function labelOf(session: Session): string {
  const condition = conditionOf(session);
  if (session.activity && condition !== "approval") return ACTIVITY_LABELS[session.activity.kind];
  if (condition === "approval" && session.pending.length === 0) return "Needs an answer";
  if (session.blocked?.code === "taken_over") return "Taken over in a terminal";
  if (condition === "held") return `After ${session.needs.map(({ name }) => name).join(", ")}`;
  if (session.blocked?.until) return `Paused until ${dateTime(session.blocked.until)}`;
  if (condition === "failed" && session.status === "interrupted") return "Interrupted";
  if (condition === "goal") return goalLabel(session);
  if (condition === "forge") return stallOf(session)?.label ?? CONDITIONS.forge.label;
  return CONDITIONS[condition].label;
}

export const isWorking = ({ status }: Session) => status === "running" || status === "waiting";

/** What a session is about: its agent's own title, or else the start of its first prompt. */
export const summaryOf = ({ agent_title, title }: Session) => agent_title || title;

export function projectName({ placement }: Session): string {
  return placement.project ? baseName(placement.project) : "Conversations";
}

export function matches(session: Session, search: string): boolean {
  const { name, title, agent_title, agent, workspace } = session;
  const words = [name, title, agent_title, agent, projectName(session), labelOf(session)];
  const pull = session.pull_request && `#${session.pull_request.number}`;
  const text = [...words, workspace.repos[0]?.branch, workspace.node, pull].join(" ").toLowerCase();
  return search
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}
