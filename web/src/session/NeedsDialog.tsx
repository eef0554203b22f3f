import { Clock } from "lucide-react";
import type { Session } from "../api/types";
import { useField } from "../lib/forms";
import { useUnmerged } from "../state/needs";
import { useLatest } from "../state/sessions";
import { FormDialog } from "../ui/Dialog";
import { Nothing } from "../ui/Unknown";
import { setNeeds } from "./actions";

/** Chooses the sessions that must be merged before one which has not begun. */
export function NeedsDialog({ session: opened }: { session: Session }) {
  const { id, name, needs, placement } = useLatest(opened);
  const form = `needs.${id}`;
  const needed = needs.map(({ session }) => session);
  const [picked, pick] = useField(form, "sessions", needed);
  const unmerged = useUnmerged(placement.project).filter((one) => one.id !== id);
  // One that it waits for may have been archived, and must stay on offer to be taken off.
  const gone = needs.filter(({ session }) => !unmerged.some((one) => one.id === session));
  const others = [
    ...gone.map(({ session, name }) => ({ id: session, name, title: "" })),
    ...unmerged,
  ];
  const chosen = others.map((one) => one.id).filter((one) => picked.includes(one));
  return (
    <FormDialog
      name={form}
      title={`What ${name} waits for`}
      action="Save"
      icon={Clock}
      onSubmit={() => setNeeds(id, chosen)}
    >
      <p className="muted">It waits until these are merged, and begins from the result.</p>
      <div className="choices">
        {others.map((other) => (
          <label key={other.id}>
            <input
              type="checkbox"
              checked={chosen.includes(other.id)}
              onChange={({ target }) =>
                pick(
                  target.checked ? [...chosen, other.id] : chosen.filter((one) => one !== other.id),
                )
              }
            />
            <span className="fixed">{other.name}</span>
            <span className="muted clip">{other.title}</span>
          </label>
        ))}
      </div>
      {others.length === 0 && (
        <Nothing isRead>
          <p>No other session of this project has a branch to merge.</p>
        </Nothing>
      )}
    </FormDialog>
  );
}
