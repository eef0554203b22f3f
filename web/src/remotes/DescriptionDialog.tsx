import { Bot, Check } from "lucide-react";
import { api, on } from "../api/client";
import type { Describe, Session } from "../api/types";
import { onModEnter } from "../lib/keys";
import { useStore } from "../lib/store";
import { CancelButton, CurrentStep } from "../session/OperationStatus";
import { descriptionOf, editsOf, editsToSend } from "../state/descriptions";
import { openPullOf } from "../state/pullRequests";
import { useRequest } from "../state/requests";
import { useLatest } from "../state/sessions";
import { Button } from "../ui/Button";
import { closeDialog, Dialog } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { DescriptionFields } from "./DescriptionFields";

export function DescriptionDialog({ session: opened }: { session: Session }) {
  const session = useLatest(opened);
  useStore(editsOf(session.id));
  const { start, running, isBusy, failure } = useRequest("describe", session);
  const describe = (how: Describe) =>
    start((common) =>
      api.POST("/v1/sessions/{id}/description", { ...on(session.id), body: { ...how, ...common } }),
    );
  const edits = editsToSend(session);
  const isEdited = Object.keys(edits).length > 0;
  const save = () => isEdited && !isBusy && describe(edits);
  return (
    <Dialog title={`Description of ${session.name}`} isWide>
      <div className="dialog-body" data-shows-requests={session.id}>
        <p className="muted">
          It is used for the pull request, and for the commit that is pushed or squashed.
          {openPullOf(session) && " The forge gets it when you update the pull request."}
        </p>
        <fieldset disabled={isBusy} onKeyDown={onModEnter(save)}>
          <DescriptionFields session={session} />
        </fieldset>
        <CurrentStep session={session} running={running} />
        {failure && <Problem failure={failure} />}
      </div>
      <footer>
        {!running && (
          <Button
            className="apart"
            icon={Bot}
            disabled={isBusy}
            onClick={() => describe({ again: true })}
          >
            {descriptionOf(session) ? "Have it written again" : "Have the agent write it"}
          </Button>
        )}
        <Button look="quiet" data-focus onClick={closeDialog}>
          {isBusy ? "Hide" : "Done"}
        </Button>
        <CancelButton operation={running} />
        <Button look="primary" icon={Check} disabled={!isEdited || isBusy} onClick={save}>
          Save
        </Button>
      </footer>
    </Dialog>
  );
}
