import { Archive, GitMerge, Wrench } from "lucide-react";
import { useEffect, useState } from "react";
import { refresh } from "../api/queryClient";
import type { Allow, Merged, Session } from "../api/types";
import { ProtectedFiles } from "../goals/ProtectedFiles";
import { randomId } from "../lib/format";
import { navigate, sessionPath } from "../lib/router";
import { archive } from "../session/archive";
import { CancelButton, CurrentStep, Success, Warnings } from "../session/OperationStatus";
import { useScriptOutput } from "../session/useScriptOutput";
import { Trust } from "../start/Trust";
import { followMerge, forgetMerge, outcomeOf, startMerges, useMerge } from "../state/merges";
import { useLatest } from "../state/sessions";
import { Message } from "../text/Message";
import { Output } from "../text/Output";
import { Button } from "../ui/Button";
import { closeDialog, Dialog, useSubmit } from "../ui/Dialog";
import { ConditionIcon } from "../ui/Status";
import { canBeAsked } from "./canBeAsked";
import { DialogBody } from "./DialogBody";
import { MergeFields, useMergeForm } from "./MergeFields";
import { Refusal } from "./Refusal";

const FIX_NOTE = "If the agent fixes it, what it writes is merged before you have read it.";

const OVERRIDES: Partial<Record<Allow, string>> = {
  push: "Merge and push",
  protected: "Merge with these changes",
};

export function MergeDialog({ session: opened }: { session: Session }) {
  const session = useLatest(opened);
  const repo = session.workspace.repos[0];
  const form = useMergeForm(session);
  const { into, allowed, strategy, project, pushes } = form;
  const describe = form.wantsDescription && form.takesDescription;
  const { running, isRunning, result, after } = useMerge(session);
  const output = useScriptOutput(session.id, after);
  const { isBusy: isStarting, error, submit } = useSubmit();
  const isBusy = isStarting || isRunning;
  // The same until a start is answered, so that a retry after a lost answer starts no second merge.
  const [key, setKey] = useState(randomId);

  useEffect(() => {
    if (running) followMerge(session, running.id);
  }, [session, running]);

  // A merge takes the files as they are now, so the Review behind the dialog must show the same.
  useEffect(() => refresh(["diff", opened.id]), [opened.id]);

  const start = async (fix: boolean, allow = allowed) => {
    // A fix is for the failed merge's target, even if another has been picked since.
    const target = (fix ? result?.target : into) || null;
    const how = {
      // Unless one is named, a stacked session follows a parent that has landed.
      into: target === repo?.target ? null : target,
      allow,
      strategy,
      describe,
      message: form.message.trim() || null,
    };
    await startMerges([session], { ...how, fix, attended: fix || describe, key });
    setKey(randomId());
  };
  const merge = () => submit(() => start(false));
  const mergeAnyway = (kind: Allow) =>
    submit(() => {
      form.setAllowed([...allowed, kind]);
      return start(false, [...allowed, kind]);
    });
  const askForFix = () =>
    submit(async () => {
      await start(true);
      closeDialog();
      navigate(sessionPath(session.id, "chat"));
    });
  const finish = () => {
    forgetMerge(session.id);
    closeDialog();
  };

  const hasLanded = result?.status === "merged" || result?.status === "up_to_date";
  const outcome = hasLanded && outcomeOf(result);
  const failure = isBusy ? undefined : (error ?? result?.error);
  const isFixable =
    (result?.status === "conflict" || result?.status === "check_failed") && canBeAsked(session);
  const override = failure?.allow;
  const refusedFiles = override === "protected" ? failure?.files : undefined;
  const protectedFiles = refusedFiles ?? session.goal?.protected ?? [];
  const check = project?.settings?.check;
  const canMerge = !pushes || allowed.includes("push");
  return (
    <Dialog title={`Merge ${session.name}`} isWide>
      <DialogBody
        data-shows-merge={session.id}
        onConfirm={() => canMerge && !outcome && !isBusy && merge()}
      >
        {/* The form need not match a merge that began elsewhere, or before a reload. */}
        {!outcome && !isRunning && (
          <fieldset disabled={isBusy} className="stack">
            <MergeFields session={session} form={form} />
          </fieldset>
        )}
        {project && (check || !outcome) && (
          <div className="aside">
            {check && (
              <ConditionIcon
                condition={checkCondition(running?.activity?.kind === "checking", result)}
              />
            )}
            <Message
              text={
                check
                  ? `Check on the merged result: \`${check}\``
                  : "This project has no check. One can be set in `.hostler.toml`."
              }
            />
          </div>
        )}
        {!outcome && !isRunning && <ProtectedFiles session={session} files={protectedFiles} />}
        <CurrentStep session={session} running={running} />
        {output && <Output text={output} label="Check output" isLive />}
        {failure?.code === "untrusted" && repo ? (
          <Trust cwd={repo.source} target={into} onTrusted={merge} />
        ) : (
          failure && (
            <Refusal
              failure={failure}
              hidesOutput={Boolean(output)}
              hidesFiles={Boolean(refusedFiles)}
              note={isFixable ? FIX_NOTE : undefined}
            >
              {(isFixable || override) && (
                <>
                  {isFixable && (
                    <Button icon={Wrench} onClick={askForFix}>
                      Fix and merge
                    </Button>
                  )}
                  {override && (
                    <Button look="quiet" onClick={() => mergeAnyway(override)}>
                      {OVERRIDES[override] ?? "Merge anyway"}
                    </Button>
                  )}
                </>
              )}
            </Refusal>
          )
        )}
        <Warnings of={result?.warnings} />
        {outcome && <Success text={outcome} />}
      </DialogBody>
      <footer>
        {outcome ? (
          <Button
            icon={Archive}
            onClick={() => {
              finish();
              return archive(session);
            }}
          >
            Archive session
          </Button>
        ) : (
          <Button look="quiet" onClick={closeDialog}>
            {isBusy ? "Hide" : "Cancel"}
          </Button>
        )}
        <CancelButton operation={running} />
        <Button
          look="primary"
          icon={outcome ? undefined : GitMerge}
          isBusy={isBusy}
          disabled={!canMerge && !outcome && !isBusy}
          onClick={outcome ? finish : merge}
        >
          {outcome ? "Done" : isBusy ? "Merging…" : pushes ? "Merge and push" : "Merge"}
        </Button>
      </footer>
    </Dialog>
  );
}

function checkCondition(isChecking: boolean, result: Merged | undefined) {
  if (isChecking) return "running";
  if (result?.status === "merged") return "finished";
  return result?.status === "check_failed" ? "failed" : "draft";
}
