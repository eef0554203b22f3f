import { Play, Square } from "lucide-react";
import type { Goal, Session } from "../api/types";
import { revealed } from "../lib/format";
import { clearForm, useField } from "../lib/forms";
import { cancel, resumeGoal } from "../session/actions";
import { goalLabel } from "../state/goals";
import { useLatest } from "../state/sessions";
import { Button } from "../ui/Button";
import { closeDialog, Dialog, useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { areRounds, MAX_ROUNDS } from "./bounds";
import { ProtectedFiles } from "./ProtectedFiles";
import { Verdict } from "./Verdict";

const MORE_ROUNDS = 10;
const LANDINGS = { merge: "Merge", pr: "Open a pull request" };

/** The bound that a resume gives a goal: the same, or more if it has used them all. */
export function nextBound({ round, max_rounds }: Goal): number {
  return round < max_rounds ? max_rounds : Math.min(MAX_ROUNDS, max_rounds + MORE_ROUNDS);
}

export function GoalDialog({ session: opened }: { session: Session }) {
  const session = useLatest(opened);
  const { goal } = session;
  if (!goal) return null;
  const command = goal.until && <code className="agent-text">{revealed(goal.until)}</code>;
  return (
    <Dialog title={`Goal of ${session.name}`} isWide>
      <div className="dialog-body">
        <dl className="terms">
          <dt>State</dt>
          <dd>
            {goalLabel(session)}
            {goal.status !== "running" && `, in round ${goal.round} of ${goal.max_rounds}`}
          </dd>
          <dt>Until</dt>
          <dd>
            {command || (goal.until_check ? "The project's check passes" : "The reviewer approves")}
            {goal.passed_at_start && (
              <p className="warning">
                It passed before any work was done, so it cannot tell whether the task is.
              </p>
            )}
          </dd>
          <dt>Reviewer</dt>
          <dd>{goal.review_by ?? "None"}</dd>
          {/* Attempts share one, which is their task's and not any goal's. */}
          {!session.attempt && (
            <>
              <dt>Then</dt>
              <dd>{goal.then ? LANDINGS[goal.then] : "Leave it to you"}</dd>
            </>
          )}
        </dl>
        {goal.error && goal.error.code !== "changes_requested" && (
          <section className="stack tight" aria-label="Last failure">
            <h3>Last failure</h3>
            <Problem failure={{ ...goal.error, hint: null }} />
          </section>
        )}
        <Verdict goal={goal} findings={goal.review?.verdict?.findings ?? []} />
        <ProtectedFiles session={session} files={goal.protected} />
      </div>
      {goal.status !== "met" && !session.archived_at && <Rounds id={session.id} goal={goal} />}
    </Dialog>
  );
}

function Rounds({ id, goal }: { id: string; goal: Goal }) {
  const isRunning = goal.status === "running";
  const form = `goal.${id}`;
  const [typed, setTyped] = useField<string | undefined>(form, "rounds", undefined);
  const done = () => {
    clearForm(form);
    closeDialog();
  };
  const rounds = typed ?? String(isRunning ? goal.max_rounds : nextBound(goal));
  const isValid = areRounds(rounds, goal.round);
  const { isBusy, error, submit } = useSubmit();
  return (
    <form
      onSubmit={(event) => {
        event.preventDefault();
        void submit(() => resumeGoal(id, Number(rounds)).then(done));
      }}
    >
      {(error || !isValid) && (
        <div className="dialog-body">
          <Problem
            failure={error ?? { message: `give a number from ${goal.round} to ${MAX_ROUNDS}` }}
          />
        </div>
      )}
      <footer>
        <label className="checkbox rounds apart">
          Most rounds
          <input
            className="field"
            inputMode="numeric"
            aria-invalid={!isValid}
            value={rounds}
            onChange={({ target }) => setTyped(target.value.trim())}
          />
        </label>
        {isRunning && (
          <Button icon={Square} onClick={() => submit(() => cancel(id).then(done))}>
            Cancel goal
          </Button>
        )}
        <Button
          type="submit"
          look="primary"
          icon={isRunning ? undefined : Play}
          isBusy={isBusy}
          disabled={!isValid || (isRunning && Number(rounds) === goal.max_rounds)}
        >
          {isRunning ? "Save" : "Resume"}
        </Button>
      </footer>
    </form>
  );
}
