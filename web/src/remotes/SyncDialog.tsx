import { RefreshCw, Undo2, Wrench } from "lucide-react";
import { api } from "../api/client";
import type { Session, SyncSessions, SyncStrategy } from "../api/types";
import { useFields } from "../lib/forms";
import { canBeAsked } from "../review/canBeAsked";
import { DialogBody } from "../review/DialogBody";
import { Refusal } from "../review/Refusal";
import { CancelButton, CurrentStep, Success, Warnings } from "../session/OperationStatus";
import { Trust } from "../start/Trust";
import { requestFormOf, useRequest } from "../state/requests";
import { useLatest } from "../state/sessions";
import { Message } from "../text/Message";
import { Button } from "../ui/Button";
import { Checkbox, Picker } from "../ui/bits";
import { closeDialog, Dialog } from "../ui/Dialog";

const STRATEGIES: { id: SyncStrategy | ""; name: string; effect: string }[] = [
  {
    id: "",
    name: "Default",
    effect: "The project's choice, or else a rebase unless the branch has other people's commits.",
  },
  { id: "rebase", name: "Rebase", effect: "Replays the session's commits on top of the new ones." },
  { id: "merge", name: "Merge commit", effect: "Adds a merge commit, and rewrites nothing." },
];

export function SyncDialog({ session: opened }: { session: Session }) {
  const session = useLatest(opened);
  const repo = session.workspace.repos[0];
  const defaults = { strategy: "" as SyncStrategy | "", fix: false };
  const [{ strategy, fix }, change] = useFields(requestFormOf("sync", session.id), defaults);
  const { start, running, isBusy, ended, failure } = useRequest("sync", session);
  const send = (how: Omit<SyncSessions, "sessions">) =>
    start((common) =>
      api.POST("/v1/syncs", { body: { sessions: [session.id], ...how, ...common } }),
    );
  const sync = (how = { fix }) => send({ strategy: strategy || null, ...how });

  const { status, fixed, kept, warnings } = ended?.synced ?? {};
  const target = repo?.target ? `\`${repo.target}\`` : "its target";
  return (
    <Dialog title={`Sync ${session.name}`} isWide>
      <DialogBody data-shows-requests={session.id} onConfirm={() => isBusy || sync()}>
        <Message
          className="muted"
          text={`Fetches, and takes in what is new on ${target} and what others have pushed to this branch. The agent is told what moved.`}
        />
        <fieldset disabled={isBusy} className="stack tight">
          <div className="pills">
            <Picker
              label="Strategy"
              showsLabel
              value={strategy}
              options={STRATEGIES}
              onChange={(strategy) => change({ strategy })}
            />
            <span className="note-text">
              {STRATEGIES.find(({ id }) => id === strategy)?.effect}
            </span>
          </div>
          <Checkbox
            label="Give conflicts to the agent"
            value={fix}
            onChange={(fix) => change({ fix })}
          />
        </fieldset>
        <CurrentStep session={session} running={running} />
        {failure?.code === "untrusted" && repo ? (
          <Trust cwd={repo.source} onTrusted={sync} />
        ) : (
          failure && (
            <Refusal failure={failure}>
              {status === "conflict" && !fixed && canBeAsked(session) && (
                <Button icon={Wrench} onClick={() => sync({ fix: true })}>
                  Have the agent resolve it
                </Button>
              )}
            </Refusal>
          )
        )}
        <Warnings of={warnings} />
        {ended && !failure && <Success text={ended.outcome} />}
        {kept && (
          <Message
            className="note-text"
            text={`The files from before the undo are in \`${kept}\`.`}
          />
        )}
      </DialogBody>
      <footer>
        {repo?.before_sync && !isBusy && (
          <Button className="apart" icon={Undo2} onClick={() => send({ undo: true })}>
            Undo last sync
          </Button>
        )}
        <Button look="quiet" onClick={closeDialog}>
          {isBusy ? "Hide" : ended ? "Done" : "Cancel"}
        </Button>
        <CancelButton operation={running} />
        <Button look="primary" icon={RefreshCw} isBusy={isBusy} onClick={() => sync()}>
          {isBusy ? "Syncing…" : "Sync"}
        </Button>
      </footer>
    </Dialog>
  );
}
