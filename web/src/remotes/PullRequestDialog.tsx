import { GitPullRequest, Wrench } from "lucide-react";
import { useState } from "react";
import { api, on } from "../api/client";
import { useChangedFiles } from "../api/queries";
import type { Allow, Session } from "../api/types";
import { plural } from "../lib/format";
import { useFields } from "../lib/forms";
import { canBeAsked } from "../review/canBeAsked";
import { DialogBody } from "../review/DialogBody";
import { Refusal } from "../review/Refusal";
import { CancelButton, CurrentStep, Success } from "../session/OperationStatus";
import { useScriptOutput } from "../session/useScriptOutput";
import { Trust } from "../start/Trust";
import { editsToSend } from "../state/descriptions";
import { openPullOf } from "../state/pullRequests";
import { forgetRequest, requestFormOf, useRequest } from "../state/requests";
import { useLatest } from "../state/sessions";
import { Message } from "../text/Message";
import { Output } from "../text/Output";
import { OpenLink } from "../ui/Address";
import { Button } from "../ui/Button";
import { Checkbox, LineCounts } from "../ui/bits";
import { closeDialog, Dialog } from "../ui/Dialog";
import { DescriptionFields } from "./DescriptionFields";
import { useWatchOptions } from "./useWatchOptions";

const FIX_NOTE = "If the agent resolves it, what it writes is pushed before you have read it.";

export function PullRequestDialog({ session: opened }: { session: Session }) {
  const session = useLatest(opened);
  const [repo, pull] = [session.workspace.repos[0], openPullOf(session)];
  const files = useChangedFiles(session);
  const form = requestFormOf("pull_request", session.id);
  const [{ draft }, change] = useFields(form, { draft: false });
  const watch = useWatchOptions(form, pull?.watch);
  const [overrides, setOverrides] = useState({ allow: [] as Allow[], fix: false });
  const { start, running, isBusy, ended, failure, after } = useRequest("pull_request", session);
  const output = useScriptOutput(session.id, isBusy || failure ? after : null);
  // An earlier success must not stand in the way of the next update.
  const [earlier] = useState(ended?.at);
  const isDone = ended && !failure && ended.at !== earlier;

  const publish = (more: Partial<typeof overrides> = {}) => {
    if (isBusy || !watch.isValid) return;
    setOverrides({ ...overrides, ...more });
    const how = { draft, ...watch.request, ...editsToSend(session), ...overrides, ...more };
    return start((common) =>
      api.POST("/v1/sessions/{id}/pull-request", {
        ...on(session.id),
        body: { ...how, ...common },
      }),
    );
  };
  const finish = () => {
    forgetRequest("pull_request", session.id);
    closeDialog();
  };

  const override = failure?.allow;
  // Markers left in a file have the same code, but there is no merge to hand over.
  const isFixable =
    failure?.code === "merge_conflict" && !override && !overrides.fix && canBeAsked(session);
  const goal = pull ? `updates #${pull.number}` : `proposes it for \`${repo?.target}\``;
  const action = pull ? "Push and update" : "Push and open";
  return (
    <Dialog title={`Pull request of ${session.name}`} isWide>
      <DialogBody data-shows-requests={session.id} onConfirm={() => isDone || publish()}>
        {!isDone && (
          <fieldset disabled={isBusy} className="stack">
            <div className="pills">
              <Message className="muted grow" text={`Pushes \`${repo?.branch}\`, and ${goal}.`} />
              {files && <span className="muted">{plural(files.length, "file")}</span>}
              <LineCounts of={files ?? []} />
            </div>
            <DescriptionFields session={session} />
            <div>
              {!pull && (
                <Checkbox
                  label="Open it as a draft"
                  value={draft}
                  onChange={(draft) => change({ draft })}
                />
              )}
              {watch.fields}
            </div>
          </fieldset>
        )}
        <CurrentStep session={session} running={running} />
        {output && (isBusy || failure) && <Output text={output} label="Push output" isLive />}
        {failure?.code === "untrusted" && repo ? (
          <Trust cwd={repo.source} onTrusted={publish} />
        ) : (
          failure && (
            <Refusal failure={failure} note={isFixable ? FIX_NOTE : undefined}>
              {isFixable ? (
                <Button icon={Wrench} onClick={() => publish({ fix: true })}>
                  Resolve and push
                </Button>
              ) : (
                override && (
                  <Button
                    look="quiet"
                    onClick={() => publish({ allow: [...overrides.allow, override] })}
                  >
                    Push anyway
                  </Button>
                )
              )}
            </Refusal>
          )
        )}
        {isDone && <Success text={ended.outcome + (pull?.watch ? " It is being watched." : "")} />}
      </DialogBody>
      <footer>
        {isDone ? (
          pull && <OpenLink url={pull.url} isPlain />
        ) : (
          <Button look="quiet" onClick={closeDialog}>
            {isBusy ? "Hide" : "Cancel"}
          </Button>
        )}
        <CancelButton operation={running} />
        <Button
          look="primary"
          icon={isDone ? undefined : GitPullRequest}
          isBusy={isBusy}
          disabled={!watch.isValid}
          onClick={isDone ? finish : () => publish()}
        >
          {isDone ? "Done" : isBusy ? "Publishing…" : action}
        </Button>
      </footer>
    </Dialog>
  );
}
