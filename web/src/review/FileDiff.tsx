import { ChevronRight } from "lucide-react";
import { memo, useState } from "react";
import type { FileChange } from "../api/types";
import { DiffView } from "../text/DiffView";
import type { Hunk, Line } from "../text/patch";
import { LineCounts } from "../ui/bits";
import { CommentBox } from "./CommentBox";
import { beginComment, type Comment } from "./comments";

export interface ReviewedFile extends FileChange {
  hunks: Hunk[];
  startsOpen: boolean;
}

interface Props {
  session: string;
  file: ReviewedFile;
  anchor: string;
  comments: { comment: Comment; line?: Line }[];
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
  a.comments.every(({ comment }, index) => comment === b.comments[index]?.comment);

export const FileDiff = memo(({ session, file, anchor, comments }: Props) => {
  const [isOpen, setOpen] = useState(file.startsOpen || comments.length > 0);
  const boxesUnder = (line: Line) =>
    comments
      .filter((placed) => placed.line === line)
      .map(({ comment }) => <CommentBox key={comment.id} session={session} comment={comment} />);
  return (
    <section id={anchor} className="file" aria-label={file.path}>
      <button
        type="button"
        className="file-heading"
        aria-expanded={isOpen}
        onClick={() => setOpen(!isOpen)}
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
      {isOpen && (
        <DiffView
          path={file.path}
          hunks={file.hunks}
          onComment={(line) => beginComment(session, file.path, line)}
          under={boxesUnder}
        />
      )}
    </section>
  );
}, isSame);
