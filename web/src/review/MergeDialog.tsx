import { Archive, CircleCheck, GitMerge, Wrench } from "lucide-react";
import { useEffect, useState } from "react";
import { api, data } from "../api/client";
import { useChangedFiles, useProject } from "../api/queries";
import { follow } from "../api/stream";
import type { Merged, Session, SessionEvent, Strategy } from "../api/types";
import { plural } from "../lib/format";
import { navigate, sessionPath } from "../lib/router";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { archive } from "../session/archive";
import { Trust } from "../start/Trust";
import { sessions } from "../state/sessions";
import { Message } from "../text/Message";
import { Output } from "../text/Output";
import { Button } from "../ui/Button";
import { LineCounts, Picker } from "../ui/bits";
import { closeDialog, Dialog, useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { ConditionIcon } from "../ui/Status";
import { TextArea } from "../ui/TextArea";
import { attempt, toast } from "../ui/Toasts";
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

function outcomeOf({ status, name, target, commit }: Merged): string | null {
  if (status === "up_to_date") return `\`${target}\` has all of \`${name}\` already.`;
  if (status !== "merged") return null;
  return `Merged \`${name}\` into \`${target}\` as \`${commit?.slice(0, 7)}\`.`;
}

export function MergeDialog({ session: opened }: { session: Session }) {
  const session = useStore(sessions)?.find(({ id }) => id === opened.id) ?? opened;
  const repo = session.workspace.repos[0];
  const files = useChangedFiles(session);
  const project = useProject(repo?.source ?? null).data;
  const strategy = useStore(preferredStrategy);
  const [into, setInto] = useState(repo?.target ?? "");
  const [message, setMessage] = useState("");
  const [since, setSince] = useState<number | null>(null);
  const [result, setResult] = useState<Merged>();
  const output = useScriptOutput(session.id, since);
  const { isBusy, error, submit } = useSubmit();

  const request = async (fix: boolean) => {
    const how = { into: into || null, strategy, message: message.trim() || null };
    const body = { sessions: [session.id], ...how, fix, attended: fix };
    const [merged] = await data(api.POST("/v1/merges", { body }));
    // The merge goes on if its dialog is closed, and is then reported as a toast.
    if (merged && !document.querySelector(`[data-merging="${session.id}"]`)) {
      const reason = merged.error?.message.split("\n")[0];
      const failure = `\`${merged.name}\` was not merged: ${reason}`;
      toast(outcomeOf(merged) ?? failure, { isError: Boolean(merged.error) });
    }
    return merged;
  };
  const merge = () =>
    submit(async () => {
      setSince(session.last_seq);
      setResult(undefined);
      setResult(await request(false));
    });
  const askForFix = () => {
    void attempt(() => request(true));
    closeDialog();
    navigate(sessionPath(session.id, "chat"));
  };

  const [outcome, failure] = [result && outcomeOf(result), error ?? result?.error];
  const isFixable = result?.status === "conflict" || result?.status === "check_failed";
  const check = project?.settings?.check;
  const branches = [...new Set([into, ...(project?.branches ?? [])])];
  return (
    <Dialog title={`Merge ${session.name}`} isWide>
      <div className="dialog-body" data-merging={session.id}>
        {!outcome && (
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
            <Overlaps id={session.id} />
          </fieldset>
        )}
        {project && (check || !outcome) && (
          <div className="aside">
            {check && <ConditionIcon condition={checkCondition(isBusy, result)} />}
            <Message
              text={
                check
                  ? `Check on the merged result: \`${check}\``
                  : "This project has no check. One can be set in `.hostler.toml`."
              }
            />
          </div>
        )}
        {output && <Output text={output} label="Check output" isLive />}
        {failure?.code === "untrusted" && repo ? (
          <Trust cwd={repo.source} onTrusted={merge} />
        ) : (
          failure && (
            <Problem failure={output ? { message: failure.message.split("\n")[0] ?? "" } : failure}>
              {isFixable && (
                <Button icon={Wrench} onClick={askForFix}>
                  Have the agent fix it
                </Button>
              )}
            </Problem>
          )
        )}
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
              closeDialog();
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
        <Button
          look="primary"
          icon={outcome ? undefined : GitMerge}
          data-focus
          isBusy={isBusy}
          onClick={outcome ? closeDialog : merge}
        >
          {outcome ? "Done" : isBusy ? "Merging…" : "Merge"}
        </Button>
      </footer>
    </Dialog>
  );
}

function checkCondition(isBusy: boolean, result: Merged | undefined) {
  if (isBusy) return "running";
  if (result?.status === "merged") return "finished";
  return result?.status === "check_failed" ? "failed" : "draft";
}
