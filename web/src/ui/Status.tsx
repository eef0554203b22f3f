import type { ReactNode } from "react";
import type { Session } from "../api/types";
import { useIsLasting } from "../lib/useIsLasting";
import { isUnreachable } from "../state/nodes";
import { type Condition, conditionOf, labelOf } from "../state/stage";

const ring = <circle cx="8" cy="8" r="6" />;
const disc = (mark: string) => (
  <>
    <circle cx="8" cy="8" r="6" fill="currentColor" />
    <path d={mark} className="knockout" />
  </>
);
const ringed = (mark: string) => (
  <>
    {ring}
    <path d={mark} />
  </>
);
const spinner = (
  <>
    <circle cx="8" cy="8" r="6" opacity="0.25" />
    <path d="M8 2a6 6 0 0 1 6 6" />
  </>
);
const TICK = "M5.5 8.2l1.7 1.7 3.3-3.6";

/** Each differs in shape too, so that colour is never the only sign. */
const SHAPES: Record<Condition, ReactNode> = {
  draft: <circle cx="8" cy="8" r="6" strokeDasharray="1.4 3.3" />,
  held: ringed("M8 5.2V8l1.8 1.2"),
  idle: ring,
  queued: ringed("M8 5.2V8l1.8 1.2"),
  running: spinner,
  stopping: spinner,
  paused: ringed("M6.6 6v4M9.4 6v4"),
  approval: disc("M8 4.9v3.4M8 10.9v.1"),
  forge: ringed("M8 4.9v3.4M8 10.9v.1"),
  budget: disc("M6.6 6v4M9.4 6v4"),
  goal: ringed("M8 6.6a1.4 1.4 0 1 0 .01 0"),
  failed: disc("M6 6l4 4M10 6l-4 4"),
  blocked: ringed("M8 4.9v3.4M8 10.9v.1"),
  reply: ringed("M5.6 8h.1M8 8h.1M10.4 8h.1"),
  finished: ringed(TICK),
  cancelled: ringed("M5.5 8h5"),
  merged: disc(TICK),
  archived: ringed("M5.5 8h5"),
};

export function ConditionIcon({ condition, label }: { condition: Condition; label?: string }) {
  return (
    <svg
      className={`status is-${condition}`}
      viewBox="0 0 16 16"
      role="img"
      aria-label={label}
      aria-hidden={!label}
    >
      {SHAPES[condition]}
    </svg>
  );
}

export function StatusIcon({ session }: { session: Session }) {
  const { activity } = session;
  const isLasting = useIsLasting(activity?.since);
  const own = conditionOf(session);
  const waiting = activity?.kind.startsWith("awaiting") ? "queued" : "running";
  const busy = isUnreachable(session) ? "paused" : waiting;
  return (
    <ConditionIcon
      condition={isLasting && own !== "approval" ? busy : own}
      label={labelOf(session)}
    />
  );
}
