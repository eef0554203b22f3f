import type { BudgetUse, Usage } from "../api/types";
import { compact, duration } from "../lib/format";
import { costOf, limitsOf } from "./amounts";

const NEARLY_FULL = 0.8;

/** A bar that is filled from 0 to 1. The text beside it has the figure. */
export function Meter({ part, isLimit }: { part: number; isLimit?: boolean }) {
  const level = part >= 1 ? "full" : part >= NEARLY_FULL ? "high" : undefined;
  return (
    <svg className="gauge" data-level={isLimit ? level : undefined} aria-hidden="true">
      <rect width={`${100 * Math.min(1, part)}%`} height="100%" rx="3" />
    </svg>
  );
}

export function BudgetMeters({ budget }: { budget: BudgetUse }) {
  return limitsOf(budget).map(({ name, part, text }) => (
    <div key={name} className="limit">
      <span className="muted">{name}</span>
      <span className={part >= 1 ? "bad" : undefined}>
        {text}
        {part >= 1 && ", used up"}
      </span>
      <Meter part={part} isLimit />
    </div>
  ));
}

export function Figures({ usage }: { usage: Usage }) {
  return (
    <dl className="figures">
      <div>
        <dt>Tokens</dt>
        <dd>{compact(usage.total_tokens)}</dd>
      </div>
      <div>
        <dt>Cost</dt>
        <dd data-missing={!usage.cost}>{costOf(usage)}</dd>
      </div>
      <div>
        <dt>Working time</dt>
        <dd>{duration(usage.working_ms)}</dd>
      </div>
    </dl>
  );
}
