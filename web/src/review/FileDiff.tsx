import { ChevronRight, Eye } from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import { DiffView } from "../text/DiffView";
import type { Line } from "../text/patch";
import { LineCounts } from "../ui/bits";
import { anchorOf } from "./anchors";
import { CommentBox } from "./CommentBox";
import { beginComment } from "./drafts";
import type { ReviewedFile } from "./files";
import { labelOf } from "./labels";
import { type DiffSource, isPicture, Pictures } from "./Pictures";
import type { Placed } from "./placement";

/** A reviewer's comment on a line of the new file. */
export interface LineFinding {
  line: Line;
  message: string;
  by: string;
  isOutdated: boolean;
}

interface Props {
  source: DiffSource;
  file: ReviewedFile;
  anchor: string;
  comments: Placed[];
  findings: LineFinding[];
  /** Each change of this number opens the file. */
  unfolds: number;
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

const isSameList = <T,>(a: T[], b: T[], isSame: (a: T, b?: T) => boolean) =>
  a.length === b.length && a.every((one, index) => isSame(one, b[index]));

/** A change to the session, or to another file's comments, must not draw this file again. */
const isSame = (a: Props, b: Props) =>
  a.file === b.file &&
  a.unfolds === b.unfolds &&
  isSameList(a.comments, b.comments, (x, y) => x.id === y?.id && x.saved === y.saved) &&
  JSON.stringify(a.findings) === JSON.stringify(b.findings);

export const FileDiff = memo(({ source, file, anchor, comments, findings, unfolds }: Props) => {
  const notes = new Map<Line, ReactNode[]>();
  const addNote = (line: Line | undefined, note: ReactNode) =>
    line && notes.set(line, [...(notes.get(line) ?? []), note]);
  for (const comment of comments) {
    addNote(
      comment.under,
      <CommentBox key={comment.id} session={source.session} comment={comment} />,
    );
  }
  for (const [index, finding] of findings.entries()) {
    addNote(finding.line, <FindingBox key={index} {...finding} />);
  }
  // It never goes back: deleting the last comment would fold the file away.
  const [wasWanted, setWanted] = useState(file.startsOpen);
  if (!wasWanted && notes.size > 0) setWanted(true);
  const comment = (line: Line) => {
    const place = anchorOf(line, file.hunks);
    if (place) beginComment(source.session, file.path, place);
  };
  return (
    <FileFrame source={source} file={file} anchor={anchor} startsOpen={wasWanted} unfolds={unfolds}>
      <DiffView path={file.path} hunks={file.hunks} onComment={comment} notes={notes} />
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
  source: DiffSource;
  unfolds?: number;
  file: ReviewedFile;
  anchor?: string;
  /** Whether it is open until the reader says otherwise. */
  startsOpen: boolean;
  children: ReactNode;
}

export function FileFrame({ source, file, anchor, startsOpen, unfolds = 0, children }: FrameProps) {
  const [chosen, choose] = useState<{ isOpen: boolean; unfolds: number }>();
  const isOpen = chosen?.unfolds === unfolds ? chosen.isOpen : startsOpen || unfolds > 0;
  const label = labelOf(file.sides);
  return (
    <section id={anchor} className="file" aria-label={file.path}>
      <button
        type="button"
        className="file-heading"
        aria-expanded={isOpen}
        onClick={() => choose({ isOpen: !isOpen, unfolds })}
      >
        <ChevronRight className="chevron" />
        <FilePath path={file.path} />
        {file.old_path && <span className="note clip">was {file.old_path}</span>}
        {label && <span className="tag">{label}</span>}
        <span className="grow" />
        <LineCounts of={[file]} />
      </button>
      {isOpen && isPicture(file) && <Pictures source={source} file={file} />}
      {isOpen && !isPicture(file) && file.hunks.length === 0 && (
        <p className="file-note">
          {file.added == null ? "A binary file." : "No line has changed."}
        </p>
      )}
      {isOpen && children}
    </section>
  );
}
