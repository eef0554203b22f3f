import { useMemo } from "react";
import type { Line } from "../text/patch";
import { findLine, numberOf } from "./anchors";
import { type Comment, useDraftPlaces } from "./drafts";
import type { ReviewedFile } from "./files";

/** A comment, saved or not, and where it goes in the diff on the page. */
export interface Placed extends Omit<Comment, "text"> {
  saved?: Comment;
  /** None if the diff lacks its line. */
  under?: Line;
}

export const currentNumber = ({ line, under }: Placed) => (under ? numberOf(under) : line.number);

export function locationOf(comment: Placed): string {
  const removed = comment.line.removed ? " (removed line)" : "";
  return `${comment.path}:${currentNumber(comment)}${removed}`;
}

/** Every comment and draft, by path and line. */
export function usePlacedComments(
  session: string,
  saved: Comment[] | undefined,
  files: ReviewedFile[],
): Placed[] {
  const drafts = useDraftPlaces(session);
  return useMemo(() => {
    const savedById = new Map(saved?.map((comment) => [comment.id, comment]));
    const all = [...savedById.values(), ...drafts.filter(({ id }) => !savedById.has(id))];
    return all
      .map(({ id, path, line }) => {
        const hunks = files.find((file) => file.path === path)?.hunks ?? [];
        return { id, path, line, saved: savedById.get(id), under: findLine(line, hunks) };
      })
      .sort((a, b) => a.path.localeCompare(b.path) || currentNumber(a) - currentNumber(b));
  }, [saved, drafts, files]);
}
