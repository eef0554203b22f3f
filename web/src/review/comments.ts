import { randomId } from "../lib/format";
import { saved } from "../lib/saved";
import type { Line } from "../text/patch";

export interface Comment {
  id: string;
  path: string;
  /** The line as it was when the comment was begun. */
  line: Line;
  text: string;
  isEditing: boolean;
}

const NONE: Comment[] = [];

/** A session's unsent comments. Each keystroke is saved. */
export const commentsOn = (session: string) => saved(`comments.${session}`, NONE);

export function beginComment(session: string, path: string, line: Line): void {
  const comment = { id: randomId(), path, line, text: "", isEditing: true };
  commentsOn(session).update((all) => [...all.filter(({ text }) => text.trim()), comment]);
}

export function changeComment(session: string, id: string, change: Partial<Comment> | null): void {
  commentsOn(session).update((all) =>
    all.flatMap((one) => (one.id !== id ? [one] : change ? [{ ...one, ...change }] : [])),
  );
}

const numberOf = (line: Line) => line.new ?? line.old ?? 0;

/** The nearest line with the same text, so that a comment follows its line when that moves. */
export function lineOf({ line: wanted }: Comment, lines: Line[]): Line | undefined {
  const isRemoved = (line: Line) => line.change === "removed";
  const distance = (line: Line) => Math.abs(numberOf(line) - numberOf(wanted));
  return lines
    .filter((line) => line.text === wanted.text && isRemoved(line) === isRemoved(wanted))
    .sort((a, b) => distance(a) - distance(b))[0];
}

export function placeOf({ path, line }: Comment): string {
  return `${path}:${numberOf(line)}${line.change === "removed" ? " (removed line)" : ""}`;
}

export function promptOf(comments: Comment[]): string {
  const inOrder = comments.toSorted(
    (a, b) => a.path.localeCompare(b.path) || numberOf(a.line) - numberOf(b.line),
  );
  const parts = inOrder.map(
    (one) => `${placeOf(one)}\n> ${one.line.text.trim()}\n${one.text.trim()}`,
  );
  return ["Please address these review comments.", ...parts].join("\n\n");
}
