import { GitMerge, RefreshCw } from "lucide-react";
import { useState } from "react";
import type { Session } from "../api/types";
import { plural, randomId } from "../lib/format";
import { useField } from "../lib/forms";
import { useStore } from "../lib/store";
import type { Command } from "../state/commands";
import { startMerges } from "../state/merges";
import { startSyncs } from "../state/requests";
import { sessions } from "../state/sessions";
import { projectName, stageOf } from "../state/stage";
import { Checkbox, LineCounts } from "../ui/bits";
import { FormDialog, openDialog } from "../ui/Dialog";
import { Nothing } from "../ui/Unknown";

const WAYS = [
  {
    action: "Merge",
    icon: GitMerge,
    effect:
      "Each is checked and merged into its own target, in the order that you tick them. One that fails does not stop the rest.",
    option: "Run one check for all of them",
    run: (chosen: Session[], key: string, together: boolean) =>
      startMerges(chosen, { keep_going: true, together, key }),
  },
  {
    action: "Sync",
    icon: RefreshCw,
    effect: "Each takes in what is new on its target. One that conflicts is left as it is.",
    run: (chosen: Session[], key: string) => startSyncs(chosen, key),
  },
];

/** For the project with this placement key, or with none for every project. */
export function severalCommands(placement?: string): Command[] {
  return WAYS.map((way) => ({
    label: `${way.action} several sessions…`,
    icon: way.icon,
    run: () => openDialog(<SeveralDialog way={way} placement={placement} />),
  }));
}

function SeveralDialog({ way, placement }: { way: (typeof WAYS)[number]; placement?: string }) {
  const form = `several.${way.action}`;
  const listed = useStore(sessions);
  const offered = (listed ?? []).filter(
    (session) =>
      stageOf(session) === "review" &&
      session.workspace.worktree &&
      (!placement || session.placement.key === placement),
  );
  const [picked, pick] = useField<string[]>(form, "sessions", []);
  const [isTogether, setTogether] = useField(form, "together", false);
  const chosen = picked.flatMap((id) => offered.filter((session) => session.id === id));
  // With the same choice, a retry after a lost answer starts no second operation.
  const [key, setKey] = useState(randomId);
  const tick = (id: string, isOn: boolean) => {
    pick([...picked.filter((one) => one !== id), ...(isOn ? [id] : [])]);
    setKey(randomId());
  };
  return (
    <FormDialog
      name={form}
      title={`${way.action} several sessions`}
      action={chosen.length > 0 ? `${way.action} ${plural(chosen.length, "session")}` : way.action}
      icon={way.icon}
      isIncomplete={chosen.length === 0}
      onSubmit={() => way.run(chosen, key, isTogether)}
    >
      <p className="muted">{way.effect}</p>
      <div className="choices">
        {offered.map((session) => (
          <label key={session.id}>
            <input
              type="checkbox"
              checked={chosen.includes(session)}
              onChange={({ target }) => tick(session.id, target.checked)}
            />
            <span className="fixed">{session.name}</span>
            <span className="muted clip grow">{projectName(session)}</span>
            <LineCounts
              of={[{ added: session.work?.insertions, removed: session.work?.deletions }]}
            />
          </label>
        ))}
      </div>
      {way.option && (
        <Checkbox
          label={way.option}
          value={isTogether}
          onChange={(isOn) => {
            setTogether(isOn);
            setKey(randomId());
          }}
        />
      )}
      {offered.length === 0 && (
        <Nothing isRead={Boolean(listed)}>
          <p>No session is waiting for review.</p>
        </Nothing>
      )}
    </FormDialog>
  );
}
