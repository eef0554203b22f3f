import type { Budget, BudgetUse, Usage } from "../api/types";
import { compact, duration, money, span } from "../lib/format";

/** A budget as it is typed, with one field for each kind of amount. */
export type Amounts = Record<keyof Budget, string>;

export const NO_AMOUNTS: Amounts = { usd: "", tokens: "", seconds: "" };

export function amountsOf({ usd, tokens, seconds }: Budget = {}): Amounts {
  const count = (all: number) =>
    all % 1e6 === 0 ? `${all / 1e6}m` : all % 1e3 === 0 ? `${all / 1e3}k` : String(all);
  return {
    usd: usd ? String(usd) : "",
    tokens: tokens ? count(tokens) : "",
    seconds: seconds ? span(seconds) : "",
  };
}

/** As the daemon reads them. It is the one to refuse an amount that makes no sense. */
export function amountsToSend(amounts: Amounts): string[] {
  const [usd, tokens] = [amounts.usd.trim(), amounts.tokens.trim()];
  return [
    usd && `${usd.replace(/^\$|usd$/gi, "")}usd`,
    tokens && `${tokens.replace(/[- ]?tokens$/i, "")}-tokens`,
    amounts.seconds.trim(),
  ].filter(Boolean);
}

/** An agent that reports no cost has not worked for free, so that is never shown as $0. */
export const costOf = ({ cost }: Usage) =>
  cost ? money(cost.amount, cost.currency) : "Not reported";

/** Each amount of a budget, with the part of it that is used. */
export function limitsOf({ budget: { usd, tokens, seconds }, used }: BudgetUse) {
  const limits: { name: string; part: number; text: string }[] = [];
  if (usd) {
    const most = money(usd, "USD");
    const text = used.cost ? `${costOf(used)} of ${most}` : `${most}, no cost reported`;
    limits.push({ name: "Cost", part: (used.cost?.amount ?? 0) / usd, text });
  }
  if (tokens) {
    const text = `${compact(used.total_tokens)} of ${compact(tokens)} tokens`;
    limits.push({ name: "Tokens", part: used.total_tokens / tokens, text });
  }
  if (seconds) {
    const text = `${duration(used.working_ms)} of ${span(seconds)}`;
    limits.push({ name: "Time", part: used.working_ms / 1000 / seconds, text });
  }
  return limits;
}

export const isUsedUp = (budget: BudgetUse) => limitsOf(budget).some(({ part }) => part >= 1);
