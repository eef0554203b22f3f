import { Plus } from "lucide-react";
import { Fragment, type KeyboardEvent, type ReactNode, useState } from "react";
import { arrowStep } from "../lib/keys";
import { languageOf, useHighlighted } from "./highlight";
import type { Hunk, Line } from "./patch";

export const LINES_AT_ONCE = 600;
const SIGNS = { added: "+", removed: "−", same: "" };

interface Props {
  path: string;
  hunks: Hunk[];
  /** With this, each line has numbers and takes a comment. */
  onComment?: (line: Line) => void;
  /** Numbers the lines of a diff that takes no comments. */
  isNumbered?: boolean;
  under?: (line: Line) => ReactNode;
}

export function DiffView({ hunks, ...rest }: Props) {
  const [limit, setLimit] = useState(LINES_AT_ONCE);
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
  const { hunk, isFirst, onComment, isNumbered, under } = props;
  const code = hunk.lines.map((line) => line.text).join("\n");
  const highlighted = useHighlighted(code, languageOf(props.path));
  return (
    <>
      {(!isFirst || hunk.heading) && <div className="hunk-heading clip">⋯ {hunk.heading}</div>}
      {hunk.lines.map((line, index) => (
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
          {under?.(line)}
        </Fragment>
      ))}
    </>
  );
}
