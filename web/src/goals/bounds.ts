import type { NewGoal } from "../api/types";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { amountsToSend, NO_AMOUNTS } from "../usage/amounts";

export const MAX_ROUNDS = 200;

const NONE = {
  until: "" as "" | "check" | "command",
  command: "",
  reviewer: "",
  landing: "" as "" | NonNullable<NewGoal["then"]>,
  rounds: "",
  amounts: NO_AMOUNTS,
};

export const areRounds = (text: string, least = 1) =>
  /^\d+$/.test(text) && Number(text) >= least && Number(text) <= MAX_ROUNDS;

/**
 * The goal and the budget that go with the draft of this name, and are kept as long as that is.
 * Unless `takesGoal`, only the budget counts.
 */
export function useBounds(draft: string, takesGoal: boolean) {
  const store = saved(`bounds.${draft}`, NONE);
  const form = useStore(store);
  const { until, command, reviewer, landing, rounds } = form;
  const hasGoal = takesGoal && Boolean(until || reviewer);
  const goal: NewGoal = {
    until: until === "command" ? command.trim() : null,
    until_check: until === "check",
    review_by: reviewer || null,
    max_rounds: rounds ? Number(rounds) : null,
    // biome-ignore lint/suspicious/noThenProperty: the API's name for it
    then: landing || null,
  };
  const budget = amountsToSend(form.amounts);
  const hasBadRounds = rounds !== "" && !areRounds(rounds);
  return {
    form,
    takesGoal,
    hasGoal,
    hasBadRounds,
    isEmpty: !hasGoal && budget.length === 0,
    isValid: !hasGoal || !(hasBadRounds || goal.until === ""),
    request: { goal: hasGoal ? goal : undefined, budget: budget.length > 0 ? budget : undefined },
    change: (part: Partial<typeof NONE>) => store.update((old) => ({ ...old, ...part })),
    clear: () => store.set(NONE),
  };
}

export type Bounds = ReturnType<typeof useBounds>;
