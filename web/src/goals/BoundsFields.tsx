import { useState } from "react";
import { useAgents } from "../api/queries";
import { Fold } from "../transcript/Fold";
import { Picker } from "../ui/bits";
import { Input } from "../ui/Input";
import { BudgetFields } from "../usage/BudgetFields";
import { type Bounds, MAX_ROUNDS } from "./bounds";

export function BoundsFields({ bounds }: { bounds: Bounds }) {
  return (
    <div className="stack">
      {bounds.takesGoal && <GoalFields bounds={bounds} />}
      <fieldset className="stack tight">
        <legend className="note-text">Stop and ask me when it has used any of these</legend>
        <BudgetFields
          value={bounds.form.amounts}
          onChange={(amounts) => bounds.change({ amounts })}
        />
      </fieldset>
    </div>
  );
}

function GoalFields({ bounds: { form, change, hasGoal, hasBadRounds } }: { bounds: Bounds }) {
  const agents = useAgents().data?.filter(({ state }) => state === "ready") ?? [];
  return (
    <>
      <div className="pills">
        <Picker
          label="Until"
          showsLabel
          value={form.until}
          options={[
            { id: "", name: form.reviewer ? "The reviewer approves" : "The turn ends" },
            { id: "check", name: "The project's check passes" },
            { id: "command", name: "A command passes" },
          ]}
          onChange={(until) => change({ until })}
        />
        <Picker
          label="Reviewer"
          showsLabel
          value={form.reviewer}
          options={[{ id: "", name: "None" }, ...agents.map(({ name }) => ({ id: name, name }))]}
          onChange={(reviewer) => change({ reviewer })}
        />
        {hasGoal && (
          <Picker
            label="Then"
            showsLabel
            value={form.landing}
            options={[
              { id: "", name: "Leave it to me" },
              { id: "merge", name: "Merge" },
              { id: "pr", name: "Open a pull request" },
            ]}
            onChange={(landing) => change({ landing })}
          />
        )}
      </div>
      {hasGoal && (
        <div className="field-row goal-fields">
          {form.until === "command" && (
            <Input
              label="Command that must pass"
              className="mono"
              placeholder="e.g. npm test"
              required
              value={form.command}
              onChange={(command) => change({ command })}
            />
          )}
          <Input
            label="Most rounds"
            placeholder="10"
            inputMode="numeric"
            aria-invalid={hasBadRounds}
            value={form.rounds}
            onChange={(rounds) => change({ rounds: rounds.trim() })}
          />
        </div>
      )}
      {hasGoal && hasBadRounds && <p className="bad">A goal has 1 to {MAX_ROUNDS} rounds.</p>}
    </>
  );
}

/** The same in a dialog, where it is folded away until it is wanted. */
export function BoundsFold({ bounds }: { bounds: Bounds }) {
  // Not derived on each render: emptying a field would fold it away under the cursor.
  const [wasFilled] = useState(!bounds.isEmpty);
  const heading = (
    <>
      {bounds.takesGoal ? "Goal and budget" : "Budget"}
      {!bounds.isEmpty && <span className="set-mark" aria-hidden />}
    </>
  );
  return (
    <div className="extras">
      <Fold heading={heading} isOpen={wasFilled}>
        {() => <BoundsFields bounds={bounds} />}
      </Fold>
    </div>
  );
}
