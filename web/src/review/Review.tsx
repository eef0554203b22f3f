import { useQuery } from "@tanstack/react-query";
import { FileCheck, GitMerge, History, Send } from "lucide-react";
import { useEffect, useMemo, useState } from "react";
import { api, data, failureOf, on } from "../api/client";
import { versionOf } from "../api/queries";
import { useRefreshOnChange } from "../api/queryClient";
import type { Finding, Session } from "../api/types";
import { Verdict } from "../goals/Verdict";
import { baseName, plural } from "../lib/format";
import { navigate, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { GiveUpButton } from "../nodes/MoveDialogs";
import { StaleNote } from "../nodes/StaleNote";
import { isUnreachable, nodeOf } from "../state/nodes";
import { isWorking } from "../state/stage";
import { hasRun, inRunOrder, turnTitle } from "../state/turns";
import { Button } from "../ui/Button";
import { Empty, LineCounts, Picker } from "../ui/bits";
import { Problem } from "../ui/Problem";
import { CommentBox } from "./CommentBox";
import { type Comment, commentsOn, lineOf, placeOf, promptOf } from "./comments";
import { FileDiff, type LineFinding } from "./FileDiff";
import { FILES_PER_PAGE, filesOf, lineOfFinding, type ReviewedFile } from "./files";
import { Overlaps } from "./Overlaps";
import { reviewedTurn } from "./scope";
import { WorkFacts, WorkTrouble } from "./WorkFacts";

const POLL_WHILE_WORKING_MS = 5000;

async function sendComments(id: string, comments: Comment[]): Promise<void> {
  const prompt = promptOf(comments);
  // An idempotency key: retrying the same comments after a lost response makes no second turn.
  const key = `review-${comments[0]?.id}-${prompt.length}`;
  await api.POST("/v1/sessions/{id}/turns", { ...on(id), body: { prompt, key } });
  commentsOn(id).update((all) => all.filter((one) => !comments.some((sent) => sent.id === one.id)));
  navigate(sessionPath(id, "chat"));
}

/** The reviewer's findings: those with a line in `files` by their path, and the rest. */
function placeFindings(goal: Session["goal"], files: ReviewedFile[]) {
  const [byPath, elsewhere] = [new Map<string, LineFinding[]>(), [] as Finding[]];
  const origin = { by: goal?.review_by ?? "", isOutdated: Boolean(goal?.review?.outdated) };
  for (const finding of goal?.review?.verdict?.findings ?? []) {
    const { path, message } = finding;
    const line = lineOfFinding(finding, files)?.new;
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
    // An idle session has no run whose changes would tell that its node is back.
    refetchInterval: ({ state }) =>
      (isWorking(session) || Boolean(state.data?.stale)) && POLL_WHILE_WORKING_MS,
  });
  useEffect(() => () => reviewedTurn.set(null), []);
  const files = useMemo(() => filesOf(diff.data), [diff.data]);
  const [limit, setLimit] = useState(FILES_PER_PAGE);
  const shown = files.slice(0, limit);

  const placed = useStore(commentsOn(id)).map((comment) => {
    const hunks = shown.find(({ path }) => path === comment.path)?.hunks ?? [];
    const line = lineOf(
      comment,
      hunks.flatMap(({ lines }) => lines),
    );
    return { comment, line };
  });
  const unmatched = diff.data ? placed.filter(({ line }) => !line) : [];
  const written = placed
    .map(({ comment, line }) => ({ ...comment, line: line ?? comment.line }))
    .filter(({ text }) => text.trim());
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
        {written.length > 0 ? (
          <Button look="primary" icon={Send} onClick={() => sendComments(id, written)}>
            Send {plural(written.length, "comment")}
          </Button>
        ) : (
          files.length > 0 && <span className="faint fixed">Pick a line number to comment</span>
        )}
      </div>
      <div className="review">
        {files.length > 1 && <FileList files={shown} />}
        <div className="files">
          {diff.error && <Problem failure={failureOf(diff.error)} />}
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
              {unmatched.map(({ comment }) => (
                <div key={comment.id}>
                  <p className="file-note mono clip">
                    {placeOf(comment)} {comment.line.text}
                  </p>
                  <CommentBox session={id} comment={comment} />
                </div>
              ))}
            </section>
          )}
          {shown.map((file, index) => (
            <FileDiff
              key={`${turn} ${file.path}`}
              session={id}
              file={file}
              anchor={`file-${index}`}
              comments={placed.filter(({ comment }) => comment.path === file.path)}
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

function FileList({ files }: { files: ReviewedFile[] }) {
  const reveal = (index: number) => {
    const file = document.getElementById(`file-${index}`);
    file?.querySelector<HTMLElement>(".file-heading[aria-expanded=false]")?.click();
    file?.scrollIntoView();
  };
  return (
    <nav className="file-list" aria-label="Changed files">
      {files.map((file, index) => (
        <button key={file.path} type="button" title={file.path} onClick={() => reveal(index)}>
          <span className="clip file-name">{baseName(file.path)}</span>
          <span className="clip grow faint">{file.path.split("/").slice(0, -1).join("/")}</span>
          <LineCounts of={[file]} />
        </button>
      ))}
    </nav>
  );
}
