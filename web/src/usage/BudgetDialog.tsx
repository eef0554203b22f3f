import { Wallet } from "lucide-react";
import { api, on } from "../api/client";
import { refresh } from "../api/queryClient";
import type { BudgetUse, Session } from "../api/types";
import { useField } from "../lib/forms";
import { budgetStopOf } from "../state/goals";
import { useLatest } from "../state/sessions";
import { Picker } from "../ui/bits";
import { FormDialog } from "../ui/Dialog";
import { Unknown } from "../ui/Unknown";
import { type Amounts, amountsOf, amountsToSend, isUsedUp } from "./amounts";
import { BudgetFields } from "./BudgetFields";
import { BudgetMeters, Figures } from "./Meter";
import { useBudgets } from "./useBudgets";

/** No session can have this id. */
const TODAY = ":today";

interface Edit {
  owner: string;
  amounts?: Amounts;
}

const ownerOf = ({ session }: BudgetUse) => session?.id ?? TODAY;
const titleOf = ({ session }: BudgetUse) =>
  session ? `Budget of ${session.name}` : "Today's budget";

async function setBudget(owner: string, amounts: Amounts): Promise<void> {
  const body = { budget: amountsToSend(amounts), replace: true };
  if (owner === TODAY) await api.PUT("/v1/budget", { body });
  else await api.PUT("/v1/sessions/{id}/budget", { ...on(owner), body });
  refresh(["usage"]);
}

/** What a session has used, and the budgets that it is under, any of which can be changed. */
export function BudgetDialog({ session: opened }: { session: Session }) {
  const session = useLatest(opened);
  const { data: budgets, error } = useBudgets(session);
  const stop = budgetStopOf(session);
  const inTheWay = budgets?.find(isUsedUp) ?? (stop && budgets?.[0]);
  const form = `budget.${session.id}`;
  const [edit, setEdit] = useField<Edit | undefined>(form, "edit", undefined);
  const owner = edit?.owner ?? (inTheWay ? ownerOf(inTheWay) : session.id);
  const amounts =
    edit?.amounts ?? amountsOf(budgets?.find((one) => ownerOf(one) === owner)?.budget);
  const others = budgets?.filter((one) => ownerOf(one) !== session.id) ?? [];
  return (
    <FormDialog
      name={form}
      title={`Usage and budget of ${session.name}`}
      action={stop ? "Save and go on" : "Save"}
      icon={Wallet}
      isIncomplete={!edit?.amounts}
      onSubmit={() => setBudget(owner, amounts)}
    >
      {session.usage && <Figures usage={session.usage} />}
      {(error || !budgets) && <Unknown error={error} />}
      {budgets?.map((budget) => (
        <section key={ownerOf(budget)} className="stack tight" aria-label={titleOf(budget)}>
          <h3>{titleOf(budget)}</h3>
          <BudgetMeters budget={budget} />
        </section>
      ))}
      {others.length > 0 && (
        <div className="pills">
          <Picker
            label="Change"
            showsLabel
            value={owner}
            options={[
              { id: session.id, name: `Budget of ${session.name}` },
              ...others.map((one) => ({ id: ownerOf(one), name: titleOf(one) })),
            ]}
            onChange={(owner) => setEdit({ owner })}
          />
        </div>
      )}
      {budgets && (
        <BudgetFields value={amounts} onChange={(amounts) => setEdit({ owner, amounts })} />
      )}
      <Scope owner={owner} isEdited={Boolean(edit?.amounts)} />
    </FormDialog>
  );
}

export function TodayDialog({ budget }: { budget: BudgetUse | null | undefined }) {
  const form = `budget.${TODAY}`;
  const [edited, setAmounts] = useField<Amounts | undefined>(form, "amounts", undefined);
  const amounts = edited ?? amountsOf(budget?.budget);
  return (
    <FormDialog
      name={form}
      title="Today's budget"
      action="Save"
      icon={Wallet}
      onSubmit={() => setBudget(TODAY, amounts)}
    >
      {budget && <BudgetMeters budget={budget} />}
      <BudgetFields value={amounts} onChange={setAmounts} />
      <Scope owner={TODAY} isEdited={Boolean(edited)} />
    </FormDialog>
  );
}

function Scope({ owner, isEdited }: { owner: string; isEdited: boolean }) {
  return (
    <p className="note-text">
      {isEdited && <strong>Not saved yet. </strong>}
      {owner === TODAY
        ? "These are totals for all sessions, and hold for today alone."
        : "These are totals for the session, its children and its reviewers."}{" "}
      What is used stays used, and an empty field is no limit.
    </p>
  );
}
