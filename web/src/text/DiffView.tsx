import { Plus } from "lucide-react";
import { Fragment, type KeyboardEvent, type ReactNode, useState } from "react";
import { arrowStep } from "../lib/keys";
import { languageOf, useHighlighted } from "./highlight";
import type { Hunk, Line } from "./patch";

const LINES_AT_ONCE = 600;
/** In a long hunk, the browser lays out and paints only the blocks that are on the screen. */
const LINES_PER_BLOCK = 100;
const SIGNS = { added: "+", removed: "−", same: "" };

interface Props {
  path: string;
  hunks: Hunk[];
  /** With this, each line has numbers and takes a comment. */
  onComment?: (line: Line) => void;
  /** Numbers the lines of a diff that takes no comments. */
  isNumbered?: boolean;
  /** What goes under some of the lines. These are drawn however far down they are. */
  notes?: Map<Line, ReactNode[]>;
}

export function DiffView({ hunks, ...rest }: Props) {
  const [limit, setLimit] = useState(LINES_AT_ONCE);
  const lastNoted = hunks
    .flatMap(({ lines }) => lines)
    .findLastIndex((line) => rest.notes?.has(line));
  if (lastNoted >= limit) setLimit(lastNoted + LINES_PER_BLOCK);
  let total = 0;
  const shown = hunks.map((hunk) => {
    const lines = hunk.lines.slice(0, Math.max(0, limit - total));
    total += hunk.lines.length;
    return { ...hunk, lines };
  });
  return (
    <div className="diff">
      {shown.map(
        (hunk, index) =>
          hunk.lines.length > 0 && <HunkView key={index} hunk={hunk} isFirst={!index} {...rest} />,
      )}
      {total > limit && (
        <button type="button" className="diff-more" onClick={() => setLimit(limit * 2)}>
          Show more of the {total - limit} remaining lines
        </button>
      )}
    </div>
  );
}

/** A file is one tab stop, and the arrow keys go from line to line. */
function moveBetweenLines(event: KeyboardEvent<HTMLElement>) {
  const diff = event.currentTarget.closest(".diff");
  const gutters = [...(diff?.querySelectorAll<HTMLElement>(".gutter") ?? [])];
  const next = arrowStep(event.key, gutters.indexOf(event.currentTarget), gutters.length);
  if (next === null) return;
  event.preventDefault();
  gutters[next]?.focus();
}

function HunkView(props: Omit<Props, "hunks"> & { hunk: Hunk; isFirst: boolean }) {
  const { hunk, isFirst, onComment, isNumbered, notes } = props;
  const code = hunk.lines.map((line) => line.text).join("\n");
  const highlighted = useHighlighted(code, languageOf(props.path));
  const rows = hunk.lines.map((line, index) => (
    <Fragment key={index}>
      <div className={`line is-${line.change}`}>
        {onComment && (
          <button
            type="button"
            className="gutter"
            tabIndex={isFirst && index === 0 ? 0 : -1}
            aria-label={`Comment on ${line.new ? `line ${line.new}` : `removed line ${line.old}`}`}
            onClick={() => onComment(line)}
            onKeyDown={moveBetweenLines}
          >
            <span>{line.old}</span>
            <span>{line.new}</span>
            <Plus />
          </button>
        )}
        {isNumbered && (
          <span className="gutter" aria-hidden>
            <span>{line.old}</span>
            <span>{line.new}</span>
          </span>
        )}
        <span className="sign">{SIGNS[line.change]}</span>
        <code>{highlighted[index]}</code>
      </div>
      {notes?.get(line)}
    </Fragment>
  ));
  const blocks = Array.from({ length: Math.ceil(rows.length / LINES_PER_BLOCK) }, (_, index) =>
    rows.slice(index * LINES_PER_BLOCK, (index + 1) * LINES_PER_BLOCK),
  );
  // A skipped block's height is a guess, which would spoil a jump to a note or to the next file.
  const canSkip = (block: number) =>
    rows.length > LINES_AT_ONCE &&
    block < blocks.length - 2 &&
    !hunk.lines
      .slice(block * LINES_PER_BLOCK, (block + 2) * LINES_PER_BLOCK)
      .some((line) => notes?.has(line));
  return (
    <>
      {(!isFirst || hunk.heading) && <div className="hunk-heading clip">⋯ {hunk.heading}</div>}
      {blocks.map((block, index) => (
        <div key={index} className={canSkip(index) ? "diff-block" : undefined}>
          {block}
        </div>
      ))}
    </>
  );
}
