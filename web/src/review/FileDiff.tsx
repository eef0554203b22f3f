import { ChevronRight, Eye } from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import { DiffView } from "../text/DiffView";
import type { Line } from "../text/patch";
import { LineCounts } from "../ui/bits";
import { CommentBox } from "./CommentBox";
import { beginComment, type Comment } from "./comments";
import type { ReviewedFile } from "./files";

/** A reviewer's comment on a line of the new file. */
export interface LineFinding {
  line: number;
  message: string;
  by: string;
  isOutdated: boolean;
}

interface Props {
  session: string;
  file: ReviewedFile;
  anchor: string;
  comments: { comment: Comment; line?: Line }[];
  findings: LineFinding[];
}

function FilePath({ path }: { path: string }) {
  const cut = path.lastIndexOf("/") + 1;
  return (
    <span className="file-path" title={path}>
      <span className="clip faint">{path.slice(0, cut)}</span>
      <span className="clip file-name">{path.slice(cut)}</span>
    </span>
  );
}

/** A keystroke in one comment must not draw every file again. */
const isSame = (a: Props, b: Props) =>
  a.file === b.file &&
  a.comments.length === b.comments.length &&
  a.comments.every(({ comment }, index) => comment === b.comments[index]?.comment) &&
  JSON.stringify(a.findings) === JSON.stringify(b.findings);

export const FileDiff = memo(({ session, file, anchor, comments, findings }: Props) => {
  // Not derived on each render: deleting the last comment would fold the file away.
  const [wasWanted] = useState(file.startsOpen || comments.length > 0);
  const boxesUnder = (line: Line) => (
    <>
      {comments
        .filter((placed) => placed.line === line)
        .map(({ comment }) => (
          <CommentBox key={comment.id} session={session} comment={comment} />
        ))}
      {findings
        .filter((finding) => finding.line === line.new)
        .map((finding, index) => (
          <FindingBox key={index} {...finding} />
        ))}
    </>
  );
  return (
    <FileFrame file={file} anchor={anchor} startsOpen={wasWanted || findings.length > 0}>
      <DiffView
        path={file.path}
        hunks={file.hunks}
        onComment={(line) => beginComment(session, file.path, line)}
        under={boxesUnder}
      />
    </FileFrame>
  );
}, isSame);

function FindingBox({ message, by, isOutdated }: LineFinding) {
  return (
    <div className="comment finding" role="note" data-outdated={isOutdated}>
      <Eye />
      <p className="grow">
        <strong>{by}</strong> {isOutdated && <span className="tag">Outdated</span>}
        <br />
        {message}
      </p>
    </div>
  );
}

interface FrameProps {
  file: ReviewedFile;
  anchor?: string;
  /** Whether it is open until the reader says otherwise. */
  startsOpen: boolean;
  children: ReactNode;
}

export function FileFrame({ file, anchor, startsOpen, children }: FrameProps) {
  const [chosen, choose] = useState<boolean>();
  const isOpen = chosen ?? startsOpen;
  return (
    <section id={anchor} className="file" aria-label={file.path}>
      <button
        type="button"
        className="file-heading"
        aria-expanded={isOpen}
        onClick={() => choose(!isOpen)}
      >
        <ChevronRight className="chevron" />
        <FilePath path={file.path} />
        {file.old_path && <span className="note clip">was {file.old_path}</span>}
        <span className="grow" />
        <LineCounts of={[file]} />
      </button>
      {isOpen && file.hunks.length === 0 && (
        <p className="file-note">
          {file.added == null ? "A binary file." : "No line has changed."}
        </p>
      )}
      {isOpen && children}
    </section>
  );
}
