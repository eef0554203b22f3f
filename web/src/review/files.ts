import type { Diff, FileChange, Finding } from "../api/types";
import { type Hunk, type Line, parsePatch, parseSides, type Sides } from "../text/patch";

/** Files start expanded until their lines add up to this, so that a huge diff does not freeze the page. */
const OPEN_LINES = 2500;
const OPEN_LINES_PER_FILE = 800;
export const FILES_PER_PAGE = 300;

export interface ReviewedFile extends FileChange {
  hunks: Hunk[];
  sides: Sides;
  startsOpen: boolean;
}

/** The files of a diff, or `only` those with these paths, before or after a rename. */
export function filesOf(diff: Diff | undefined, only?: string[]): ReviewedFile[] {
  const patches = parsePatch(diff?.patch ?? "");
  const sides = parseSides(diff?.patch ?? "");
  let left = OPEN_LINES;
  return (diff?.files ?? []).flatMap((file, index) => {
    if (only && !only.some((path) => path === file.path || path === file.old_path)) return [];
    const hunks = patches[index] ?? [];
    const size = hunks.reduce((sum, { lines }) => sum + lines.length, 0);
    const isGenerated = /(\.lock|-lock\.\w+|\.min\.\w+)$/.test(file.path);
    const startsOpen = !isGenerated && size <= Math.min(left, OPEN_LINES_PER_FILE);
    if (startsOpen) left -= size;
    return [{ ...file, hunks, sides: sides[index] ?? {}, startsOpen }];
  });
}

/** The line that a finding goes under. */
export function lineOfFinding({ path, line }: Finding, files: ReviewedFile[]): Line | undefined {
  const hunks = files.find((file) => file.path === path)?.hunks ?? [];
  const lines = hunks.flatMap(({ lines }) => lines);
  return line ? lines.find((one) => one.new === line) : undefined;
}
