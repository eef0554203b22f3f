import type { Usage } from "../api/types";
import { compact, money } from "../lib/format";

/** What a chart can draw. A cost that nobody has reported has no value. */
export const MEASURES = {
  tokens: { name: "Tokens", of: (usage: Usage) => usage.total_tokens, show: compact },
  cost: {
    name: "Cost",
    of: (usage: Usage) => usage.cost?.amount,
    show: (amount: number) => money(amount, "USD"),
  },
};

export type Measure = (typeof MEASURES)[keyof typeof MEASURES];
