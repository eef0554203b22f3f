import { Archive, CircleCheck, GitMerge, TriangleAlert, Wrench, X } from "lucide-react";
import { useEffect, useState } from "react";
import { useChangedFiles, useProject } from "../api/queries";
import { follow } from "../api/stream";
import type { Allow, Merged, Session, SessionEvent, Strategy } from "../api/types";
import { capitalised, plural, randomId, sentence } from "../lib/format";
import { navigate, sessionPath } from "../lib/router";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { archive } from "../session/archive";
import { Trust } from "../start/Trust";
import { followMerge, forgetMerge, outcomeOf, startMerge, useMerge } from "../state/merges";
import { cancelOperation } from "../state/operations";
import { sessions } from "../state/sessions";
import { Message } from "../text/Message";
import { Output } from "../text/Output";
import { Button } from "../ui/Button";
import { Elapsed, LineCounts, Picker } from "../ui/bits";
import { closeDialog, Dialog, useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { ConditionIcon } from "../ui/Status";
import { TextArea } from "../ui/TextArea";
import { Overlaps } from "./Overlaps";

const OUTPUT_CHARS = 64 * 1024;
const STRATEGIES: { id: Strategy; name: string }[] = [
  { id: "squash", name: "Squash" },
  { id: "rebase", name: "Rebase" },
  { id: "merge", name: "Merge commit" },
];

const preferredStrategy = saved<Strategy>("strategy", "squash");

/** What the repository's scripts print after the cursor `after`. */
function useScriptOutput(id: string, after: number | null): string {
  const [output, setOutput] = useState("");
  useEffect(() => {
    if (after === null) return;
    setOutput("");
    const stream = new AbortController();
    let cursor = after;
    void follow<SessionEvent>({
      url: () => `/v1/sessions/${id}/events?after=${cursor}`,
      signal: stream.signal,
      onMessages: (events) => {
        cursor = events.at(-1)?.seq ?? cursor;
        const text = events.map((event) => (event.kind === "script" ? event.text : "")).join("");
        setOutput((old) => (old + text).slice(-OUTPUT_CHARS));
      },
    });
    return () => stream.abort();
  }, [id, after]);
  return output;
}

export function MergeDialog({ session: opened }: { session: Session }) {
  const session = useStore(sessions)?.find(({ id }) => id === opened.id) ?? opened;
  const repo = session.workspace.repos[0];
  const [into, setInto] = useState(repo?.target ?? "");
  const files = useChangedFiles(session);
  const project = useProject(repo?.source ?? null, into).data;
  const strategy = useStore(preferredStrategy);
  const [allowed, setAllowed] = useState<Allow[]>([]);
  const [message, setMessage] = useState("");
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
      message: message.trim() || null,
    };
    await startMerge(session, { ...how, fix, attended: fix, key });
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
  const finish = () => {
    forgetMerge(session.id);
    closeDialog();
  };

  const hasLanded = result?.status === "merged" || result?.status === "up_to_date";
  const outcome = hasLanded && outcomeOf(result);
  const failure = isBusy ? undefined : (error ?? result?.error);
  const isFixable = result?.status === "conflict" || result?.status === "check_failed";
  const override = failure?.allow;
  const check = project?.settings?.check;
  const branches = [...new Set([into, ...(project?.branches ?? [])])];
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
                onChange={setInto}
              />
              <span className="grow" />
              {files && <span className="muted">{plural(files.length, "file")}</span>}
              <LineCounts of={files ?? []} />
            </div>
            {strategy !== "rebase" && (
              <TextArea
                className="field"
                aria-label="Commit message"
                placeholder="Commit message (optional)"
                value={message}
                onChange={(event) => setMessage(event.target.value)}
              />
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
        {running?.activity && (
          <div className="aside working">
            <ConditionIcon condition="running" />
            <Message text={capitalised(running.activity.message)} />
            <Elapsed since={running.activity.since} />
          </div>
        )}
        {output && <Output text={output} label="Check output" isLive />}
        {failure?.code === "untrusted" && repo ? (
          <Trust cwd={repo.source} target={into} onTrusted={merge} />
        ) : (
          failure && (
            <Problem failure={output ? { message: failure.message.split("\n")[0] ?? "" } : failure}>
              {(isFixable || override) && (
                <>
                  {isFixable && (
                    <Button icon={Wrench} onClick={askForFix}>
                      Have the agent fix it
                    </Button>
                  )}
                  {override && (
                    <Button look="quiet" onClick={() => mergeAnyway(override)}>
                      Merge anyway
                    </Button>
                  )}
                </>
              )}
            </Problem>
          )
        )}
        {result?.warnings?.map((warning) => (
          <div key={warning} className="callout is-warning">
            <TriangleAlert />
            <Message className="callout-text" text={sentence(warning)} />
          </div>
        ))}
        {outcome && (
          <div className="callout is-good" role="status">
            <CircleCheck />
            <Message text={outcome} />
          </div>
        )}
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
        {running && (
          <Button icon={X} isBusy={running.cancelling} onClick={() => cancelOperation(running)}>
            Cancel merge
          </Button>
        )}
        <Button
          look="primary"
          icon={outcome ? undefined : GitMerge}
          data-focus
          isBusy={isBusy}
          onClick={outcome ? finish : merge}
        >
          {outcome ? "Done" : isBusy ? "Merging…" : "Merge"}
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
