import { useQuery } from "@tanstack/react-query";
import { FileCheck, GitMerge, History } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { flushSync } from "react-dom";
import { api, data, failureOf } from "../api/client";
import { versionOf } from "../api/queries";
import { useRefreshOnChange } from "../api/queryClient";
import type { Finding, Session } from "../api/types";
import { Verdict } from "../goals/Verdict";
import { baseName, plural } from "../lib/format";
import { useStore } from "../lib/store";
import { GiveUpButton } from "../nodes/MoveDialogs";
import { StaleNote } from "../nodes/StaleNote";
import { isUnreachable, nodeOf } from "../state/nodes";
import { isWorking } from "../state/stage";
import { hasRun, inRunOrder, turnTitle } from "../state/turns";
import { Button } from "../ui/Button";
import { Empty, LineCounts, Picker } from "../ui/bits";
import { Problem } from "../ui/Problem";
import { Unknown } from "../ui/Unknown";
import { CommentActions } from "./CommentActions";
import { CommentBox } from "./CommentBox";
import { useSavedComments } from "./comments";
import { FileDiff, type LineFinding } from "./FileDiff";
import { FILES_PER_PAGE, filesOf, lineOfFinding, type ReviewedFile } from "./files";
import { Overlaps } from "./Overlaps";
import { locationOf, usePlacedComments } from "./placement";
import { reviewedTurn } from "./scope";
import { WorkFacts, WorkTrouble } from "./WorkFacts";

/** Nothing tells of an edit in the worktree by a person, a service or a process left running. */
const POLL_MS = 3000;

/** The reviewer's findings: those with a line in `files` by their path, and the rest. */
function placeFindings(goal: Session["goal"], files: ReviewedFile[]) {
  const [byPath, elsewhere] = [new Map<string, LineFinding[]>(), [] as Finding[]];
  const origin = { by: goal?.review_by ?? "", isOutdated: Boolean(goal?.review?.outdated) };
  for (const finding of goal?.review?.verdict?.findings ?? []) {
    const { path, message } = finding;
    const line = lineOfFinding(finding, files);
    if (line) byPath.set(path, [...(byPath.get(path) ?? []), { line, message, ...origin }]);
    else elsewhere.push(finding);
  }
  return { byPath, elsewhere };
}

export function Review({ session }: { session: Session }) {
  const { id, goal } = session;
  const scope = useStore(reviewedTurn);
  const turn = (scope?.session === id && scope.turn) || undefined;
  const params = { path: { id }, query: { turn } };
  const queryKey = ["diff", id, turn ?? "all"];
  useRefreshOnChange(queryKey, versionOf(session));
  const diff = useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/diff", { params, signal })),
    refetchInterval: ({ state }) =>
      (turn ? isWorking(session) || Boolean(state.data?.stale) : !session.archived_at) && POLL_MS,
    refetchOnWindowFocus: true,
  });
  useEffect(() => () => reviewedTurn.set(null), []);
  const files = useMemo(() => filesOf(diff.data), [diff.data]);
  const [limit, setLimit] = useState(FILES_PER_PAGE);
  const shown = useMemo(() => files.slice(0, limit), [files, limit]);
  // The header counts the same changes, and offers Merge only if there are any.
  useRefreshOnChange(["changed-files", id], diff.data?.files);
  const [unfolds, setUnfolds] = useState(new Map<string, number>());
  const unfold = (path: string) =>
    setUnfolds(new Map(unfolds).set(path, (unfolds.get(path) ?? 0) + 1));

  const saved = useSavedComments(session);
  const comments = usePlacedComments(id, saved.data, shown);
  const unmatched = diff.isPending ? [] : comments.filter(({ under }) => !under);
  const error = diff.error ?? saved.error;
  // A finding's line is one of the whole work, which a single turn's diff may number otherwise.
  const findings = placeFindings(goal, turn ? [] : shown);
  const turns = inRunOrder(session.turns).filter((one) => hasRun(one) && !one.retracted);
  const repo = session.workspace.repos[0];

  return (
    <>
      <div className="toolbar">
        <Picker
          label="Changes to show"
          icon={History}
          value={String(turn ?? "")}
          options={[
            { id: "", name: "All changes" },
            ...turns.map((one) => ({
              id: String(one.number),
              name: `Turn ${one.number}: ${turnTitle(one).slice(0, 40)}`,
            })),
          ]}
          onChange={(value) => reviewedTurn.set({ session: id, turn: Number(value) || null })}
        />
        {files.length > 0 && (
          <span className="muted fixed desk-only">{plural(files.length, "file")}</span>
        )}
        <span className="grow" />
        {(files.length > 0 || comments.length > 0) && !saved.isPending && (
          <CommentActions session={id} comments={comments} isCurrent={!turn} onUnfold={unfold} />
        )}
      </div>
      <div className="review">
        {files.length > 1 && <FileList files={shown} onUnfold={unfold} />}
        <div className="files">
          {error && <Problem failure={failureOf(error)} />}
          {diff.isPending && <Unknown />}
          <StaleNote diff={diff.data}>
            {!isUnreachable(session) && <GiveUpButton node={nodeOf(session)} session={session} />}
          </StaleNote>
          <WorkFacts session={session} />
          <WorkTrouble session={session} />
          <Overlaps session={session} />
          {goal && !diff.isPending && <Verdict goal={goal} findings={findings.elsewhere} />}
          {unmatched.length > 0 && (
            <section className="file unmatched" aria-label="Comments on other lines">
              <h2 className="file-heading">Comments on lines that are not in this diff</h2>
              {unmatched.map((comment) => (
                <div key={comment.id}>
                  <p className="file-note mono clip">
                    {locationOf(comment)} {comment.line.text}
                  </p>
                  <CommentBox session={id} comment={comment} />
                </div>
              ))}
            </section>
          )}
          {shown.map((file, index) => (
            <FileDiff
              key={`${turn} ${file.path}`}
              source={{ session: id, turn }}
              unfolds={unfolds.get(file.path) ?? 0}
              file={file}
              anchor={`file-${index}`}
              comments={comments.filter(({ path }) => path === file.path)}
              findings={findings.byPath.get(file.path) ?? []}
            />
          ))}
          {files.length > limit && (
            <Button onClick={() => setLimit(limit + FILES_PER_PAGE)}>Show more files</Button>
          )}
          {diff.data?.files.length === 0 &&
            (repo?.landed && !turn ? (
              <Empty icon={GitMerge} title={`Everything is in ${repo.target}`}>
                <p>Pick a turn to see what it changed.</p>
              </Empty>
            ) : (
              <Empty icon={FileCheck} title="No changes">
                <p>
                  {turn ? "This turn changed no file." : "What the agent changes appears here."}
                </p>
              </Empty>
            ))}
        </div>
      </div>
    </>
  );
}

function FileList({ files, onUnfold }: { files: ReviewedFile[]; onUnfold(path: string): void }) {
  const reveal = (path: string, index: number) => {
    flushSync(() => onUnfold(path));
    document.getElementById(`file-${index}`)?.scrollIntoView();
  };
  return (
    <nav className="file-list" aria-label="Changed files">
      {files.map((file, index) => (
        <button
          key={file.path}
          type="button"
          title={file.path}
          onClick={() => reveal(file.path, index)}
        >
          <span className="clip file-name">{baseName(file.path)}</span>
          <span className="clip grow faint">{file.path.split("/").slice(0, -1).join("/")}</span>
          <LineCounts of={[file]} />
        </button>
      ))}
    </nav>
  );
}
