// Finding a commented line again, after the diff has changed around it.

import type { Hunk, Line } from "../text/patch";

const NEIGHBOURS = 3;
/** The daemon keeps 500 bytes of a line, which hold at least this many characters. */
const COMPARED_CHARS = 125;
const KEPT_CHARS = 500;

/** It never cuts a character in two, which the daemon would refuse. */
const head = (text: string, chars: number) =>
  text.length <= chars ? text : text.slice(0, chars).replace(/[\ud800-\udbff]$/, "");
const isSame = (a: string, b: string) => head(a, COMPARED_CHARS) === head(b, COMPARED_CHARS);

/** A line as it was when a comment was begun. */
export interface Anchor {
  number: number;
  removed: boolean;
  text: string;
  before: string[];
  after: string[];
}

export const numberOf = (line: Line) => line.new ?? line.old ?? 0;

/** Each line that the new file has, or else each that was removed, with its neighbours there. */
function anchorsOf(hunks: Hunk[], removed: boolean): { line: Line; anchor: Anchor }[] {
  return hunks.flatMap((hunk) => {
    const lines = hunk.lines.filter(({ change }) => change !== (removed ? "added" : "removed"));
    const texts = lines.map(({ text }) => head(text, KEPT_CHARS));
    return lines.flatMap((line, index) => {
      if (removed && line.change !== "removed") return [];
      const before = texts.slice(Math.max(0, index - NEIGHBOURS), index);
      const after = texts.slice(index + 1, index + 1 + NEIGHBOURS);
      return [
        {
          line,
          anchor: {
            number: numberOf(line),
            removed,
            text: head(line.text, KEPT_CHARS),
            before,
            after,
          },
        },
      ];
    });
  });
}

export function anchorOf(line: Line, hunks: Hunk[]): Anchor | undefined {
  return anchorsOf(hunks, line.change === "removed").find((one) => one.line === line)?.anchor;
}

/** Blank lines and lone brackets are everywhere, and so prove nothing. */
const isDistinct = (text: string) => /[\p{L}\p{N}]/u.test(text);

/**
 * The line that has the anchor's text and at least half of its neighbours. There is none if those
 * neighbours fit another place better: the line was changed there, and this is only its twin.
 */
export function findLine(wanted: Anchor, hunks: Hunk[]): Line | undefined {
  const [before, after] = [wanted.before.filter(isDistinct), wanted.after.filter(isDistinct)];
  const all = anchorsOf(hunks, wanted.removed).map(({ line, anchor }) => ({
    line,
    distance: Math.abs(anchor.number - wanted.number),
    score:
      before.filter((text) => anchor.before.some((own) => isSame(own, text))).length +
      after.filter((text) => anchor.after.some((own) => isSame(own, text))).length,
  }));
  const twins = all.filter(({ line }) => isSame(line.text, wanted.text));
  const [best] = twins.sort((a, b) => b.score - a.score || a.distance - b.distance);
  if (!best) return undefined;
  const neighbours = before.length + after.length;
  if (neighbours === 0) return best.distance === 0 || twins.length === 1 ? best.line : undefined;
  const isElsewhere = (line: Line) => Math.abs(numberOf(line) - numberOf(best.line)) > NEIGHBOURS;
  const hasRival = all.some(({ line, score }) => score > best.score && isElsewhere(line));
  return 2 * best.score >= neighbours && !hasRival ? best.line : undefined;
}
