import { Wallet } from "lucide-react";
import type { Session } from "../api/types";
import { budgetStopOf } from "../state/goals";
import { Button } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { BudgetDialog } from "./BudgetDialog";

/** Why a budget has stopped a session, and the way on. `session` is one with its turns. */
export function BudgetTrouble({ session }: { session: Session }) {
  const stop = budgetStopOf(session);
  if (!stop) return null;
  // The turn's error names the budget and its amount, which the queue's does not.
  const error = session.turns?.findLast((turn) => turn.error?.code === stop.code)?.error;
  const { message } = (session.blocked && error) || stop;
  return (
    <Problem failure={{ message }}>
      <Button
        icon={Wallet}
        data-key="r"
        onClick={() => openDialog(<BudgetDialog session={session} />)}
      >
        {stop.code === "budget_reached" ? "Raise the budget…" : "Change the budget…"}
      </Button>
    </Problem>
  );
}
