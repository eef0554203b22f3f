import { Archive, GitMerge, Upload, Wrench } from "lucide-react";
import { useEffect, useState } from "react";
import { useChangedFiles, useProject } from "../api/queries";
import type { Allow, Merged, Session } from "../api/types";
import { ProtectedFiles } from "../goals/ProtectedFiles";
import { plural, randomId } from "../lib/format";
import { navigate, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { archive } from "../session/archive";
import { CancelButton, CurrentStep, Success, Warnings } from "../session/OperationStatus";
import { useScriptOutput } from "../session/useScriptOutput";
import { Trust } from "../start/Trust";
import { descriptionOf } from "../state/descriptions";
import { followMerge, forgetMerge, outcomeOf, startMerge, useMerge } from "../state/merges";
import { useLatest } from "../state/sessions";
import { Message } from "../text/Message";
import { Output } from "../text/Output";
import { Button } from "../ui/Button";
import { Checkbox, LineCounts, Picker } from "../ui/bits";
import { closeDialog, Dialog, useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { ConditionIcon } from "../ui/Status";
import { TextArea } from "../ui/TextArea";
import { Overlaps } from "./Overlaps";
import { preferredStrategy, STRATEGIES } from "./strategies";

const OVERRIDES: Partial<Record<Allow, string>> = {
  push: "Merge and push",
  protected: "Merge with these changes",
};

export function MergeDialog({ session: opened }: { session: Session }) {
  const session = useLatest(opened);
  const repo = session.workspace.repos[0];
  const [into, setInto] = useState(repo?.target ?? "");
  const files = useChangedFiles(session);
  const project = useProject(repo?.source ?? null, into).data;
  const strategy = useStore(preferredStrategy);
  const [allowed, setAllowed] = useState<Allow[]>([]);
  const [message, setMessage] = useState("");
  const [wantsDescription, setWantsDescription] = useState(false);
  const takesDescription = strategy !== "rebase" && !message.trim();
  const describe = wantsDescription && takesDescription;
  const description = descriptionOf(session);
  const described = description?.by === "commits" ? undefined : description;
  const pushes = project?.remote_branches?.includes(into) ?? false;
  const { running, isRunning, result, after } = useMerge(session);
  const output = useScriptOutput(session.id, after);
  const { isBusy: isStarting, error, submit } = useSubmit();
  const isBusy = isStarting || isRunning;
  // The same until a start is answered, so that a retry after a lost answer starts no second merge.
  const [key, setKey] = useState(randomId);

  useEffect(() => {
    if (running) followMerge(session, running.id);
  }, [session, running]);

  const start = async (fix: boolean, allow = allowed) => {
    // After a reload the form is new, and a fix must still go to the failed merge's target.
    const target = (fix ? result?.target : into) || null;
    const how = {
      // Unless one is named, a stacked session follows a parent that has landed.
      into: target === repo?.target ? null : target,
      allow,
      strategy,
      describe,
      message: message.trim() || null,
    };
    await startMerge(session, { ...how, fix, attended: fix || describe, key });
    setKey(randomId());
  };
  const merge = () => submit(() => start(false));
  const mergeAnyway = (kind: Allow) =>
    submit(() => {
      setAllowed([...allowed, kind]);
      return start(false, [...allowed, kind]);
    });
  const askForFix = () =>
    submit(async () => {
      await start(true);
      closeDialog();
      navigate(sessionPath(session.id, "chat"));
    });
  const allowPush = (isAllowed: boolean) =>
    setAllowed(isAllowed ? [...allowed, "push"] : allowed.filter((kind) => kind !== "push"));
  const finish = () => {
    forgetMerge(session.id);
    closeDialog();
  };

  const hasLanded = result?.status === "merged" || result?.status === "up_to_date";
  const outcome = hasLanded && outcomeOf(result);
  const failure = isBusy ? undefined : (error ?? result?.error);
  const isFixable = result?.status === "conflict" || result?.status === "check_failed";
  const override = failure?.allow;
  const refusedFiles = override === "protected" ? failure?.files : undefined;
  const protectedFiles = refusedFiles ?? session.goal?.protected ?? [];
  const check = project?.settings?.check;
  const branches = [
    ...new Set([into, ...(project?.branches ?? []), ...(project?.remote_branches ?? [])]),
  ];
  return (
    <Dialog title={`Merge ${session.name}`} isWide>
      <div className="dialog-body" data-shows-merge={session.id}>
        {/* The form need not match a merge that began elsewhere, or before a reload. */}
        {!outcome && !isRunning && (
          <fieldset disabled={isBusy} className="stack">
            <div className="pills">
              <Picker
                label="Strategy"
                value={strategy}
                options={STRATEGIES}
                onChange={(id) => preferredStrategy.set(id)}
              />
              <span className="muted">into</span>
              <Picker
                label="Target branch"
                value={into}
                options={branches
                  .filter((id) => id !== repo?.branch)
                  .map((id) => ({ id, name: id }))}
                onChange={(branch) => {
                  setInto(branch);
                  allowPush(false);
                }}
              />
              <span className="grow" />
              {files && <span className="muted">{plural(files.length, "file")}</span>}
              <LineCounts of={files ?? []} />
            </div>
            {strategy !== "rebase" && (
              <TextArea
                className="field"
                aria-label="Commit message"
                placeholder={described?.title ?? "Commit message (optional)"}
                value={message}
                onChange={(event) => setMessage(event.target.value)}
              />
            )}
            {takesDescription && described && (
              <p className="note-text">
                With no message of yours, the session's description is used.
              </p>
            )}
            {takesDescription && (!described || (described.stale && described.by === "agent")) && (
              <Checkbox
                label={
                  described
                    ? "Have the agent bring it up to date first"
                    : "Have the agent write the message"
                }
                value={wantsDescription}
                onChange={setWantsDescription}
              />
            )}
            {pushes && (
              <div className="callout is-warning">
                <Upload />
                <div className="callout-text">
                  <Message
                    text={`\`${into}\` is a remote's branch. This merge pushes to it at once, with no pull request.`}
                  />
                  <Checkbox
                    label={`Push to ${into}`}
                    value={allowed.includes("push")}
                    onChange={allowPush}
                  />
                </div>
              </div>
            )}
            <Overlaps session={session} />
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
            <Problem
              failure={
                output || refusedFiles ? { message: failure.message.split("\n")[0] ?? "" } : failure
              }
            >
              {(isFixable || override) && (
                <>
                  {isFixable && (
                    <Button icon={Wrench} onClick={askForFix}>
                      Have the agent fix it
                    </Button>
                  )}
                  {override && (
                    <Button look="quiet" onClick={() => mergeAnyway(override)}>
                      {OVERRIDES[override] ?? "Merge anyway"}
                    </Button>
                  )}
                </>
              )}
            </Problem>
          )
        )}
        <Warnings of={result?.warnings} />
        {outcome && <Success text={outcome} />}
      </div>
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
          data-focus
          isBusy={isBusy}
          disabled={pushes && !allowed.includes("push") && !outcome && !isBusy}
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
