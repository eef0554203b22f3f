import { ArrowDown } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import { ApiError } from "../api/client";
import type { Session } from "../api/types";
import { useStore } from "../lib/store";
import { isWorking } from "../state/stage";
import { printsOutput } from "../state/turns";
import { Button } from "../ui/Button";
import { Unknown } from "../ui/Unknown";
import type { Feed } from "./Feed";
import { Row } from "./Row";
import { holds, rowsOf, type TranscriptRow } from "./rows";
import { useScrolling } from "./useScrolling";

interface Props {
  session: Session;
  feed: Feed;
  /** What follows the last row. */
  children: ReactNode;
}

/** A question that waits, or a call that waits for approval, is shown by its card at the end. */
function hasCard(row: TranscriptRow, { pending, questions = [] }: Session): boolean {
  if (row.kind === "question_asked") return questions.some(({ id }) => id === row.id);
  return row.kind === "tool" && pending.some(({ tool }) => tool.id === row.tool.id);
}

export function Transcript({ session, feed, children }: Props) {
  const window = useStore(feed.window);
  const failure = useStore(feed.failure);
  // What was said before a hand-off is another agent's.
  const handOff = window?.entries.findLast(
    (one) => one.kind === "notice" && one.code === "handed_off",
  );
  const plainAfter = printsOutput(session) ? (handOff?.position ?? 0) : Number.POSITIVE_INFINITY;
  const rows = useMemo(
    () => rowsOf(window?.entries ?? [], plainAfter),
    [window, plainAfter],
  ).filter((row) => !hasCard(row, session));
  const turns = useMemo(
    () => new Map(session.turns?.map((turn) => [turn.number, turn])),
    [session.turns],
  );
  const { scroller, content, onScroll, isAway } = useScrolling(feed, window);

  return (
    <div className="transcript-frame">
      <section
        ref={scroller}
        className="transcript"
        aria-label="Transcript"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
        tabIndex={0}
        onScroll={onScroll}
      >
        <div ref={content} className="column">
          {!window && <Unknown error={failure && new ApiError(failure)} />}
          {window?.hasEarlier && (
            <Button look="quiet" className="more" onClick={() => feed.readEarlier()}>
              Show earlier
            </Button>
          )}
          {rows.map((entry, index) => (
            <Row
              key={entry.position}
              entry={entry}
              turn={turns.get(entry.turn ?? 0)}
              root={session.workspace.path}
              hasFiles={session.workspace.repos.length > 0}
              isPlain={entry.position > plainAfter}
              isMarked={feed.marked !== undefined && holds(entry, feed.marked)}
              isLatest={index === rows.length - 1 && isWorking(session)}
            />
          ))}
          {window?.isPaused ? (
            <Button look="quiet" className="more" onClick={() => feed.readLater()}>
              Show later
            </Button>
          ) : (
            window && children
          )}
        </div>
      </section>
      {isAway && (
        <Button className="to-end" icon={ArrowDown} onClick={() => feed.follow()}>
          Latest
        </Button>
      )}
    </div>
  );
}
