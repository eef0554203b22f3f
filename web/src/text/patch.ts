import { diffLines } from "diff";

export interface Line {
  change: "added" | "removed" | "same";
  text: string;
  /** Its number before the change, and after. */
  old?: number;
  new?: number;
}

export interface Hunk {
  heading: string;
  lines: Line[];
}

const CONTEXT_LINES = 3;
const DIFF_PATIENCE_MS = 100;

/** The hunks of each file in a git patch. They come in the order of the diff's `files`. */
export function parsePatch(patch: string): Hunk[][] {
  const files: Hunk[][] = [];
  let [header, before, after] = ["", 0, 0];
  let hunk: Hunk | undefined;
  for (const line of patch.split("\n")) {
    const range = line.startsWith("@@") && /^@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)/s.exec(line);
    const text = line.slice(1);
    if (line.startsWith("diff --git ")) {
      // A file that becomes a link is written twice, as a removal and an addition.
      if (line !== header) files.push([]);
      [header, hunk] = [line, undefined];
    } else if (range) {
      [before, after] = [Number(range[1]), Number(range[2])];
      hunk = { heading: range[3] ?? "", lines: [] };
      files.at(-1)?.push(hunk);
    } else if (line.startsWith("+")) hunk?.lines.push({ change: "added", text, new: after++ });
    else if (line.startsWith("-")) hunk?.lines.push({ change: "removed", text, old: before++ });
    else if (line.startsWith(" ")) {
      hunk?.lines.push({ change: "same", text, old: before++, new: after++ });
    }
  }
  return files;
}

/** The hunks between two texts. They may be fragments of a file, so lines have no numbers. */
export function hunksBetween(before: string, after: string): Hunk[] {
  const how = { timeout: DIFF_PATIENCE_MS, ignoreNewlineAtEof: true };
  const parts = diffLines(before, after, how) ?? [
    { value: before, added: false, removed: true },
    { value: after, added: true, removed: false },
  ];
  const lines = parts.flatMap(({ value, added, removed }) => {
    const change: Line["change"] = added ? "added" : removed ? "removed" : "same";
    const texts = value ? value.replace(/\n$/, "").split("\n") : [];
    return texts.map((text) => ({ change, text }));
  });
  const hunks: Hunk[] = [];
  let isInHunk = false;
  for (const [index, line] of lines.entries()) {
    const near = lines.slice(Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1);
    const isShown = near.some(({ change }) => change !== "same");
    if (isShown && !isInHunk) hunks.push({ heading: "", lines: [] });
    if (isShown) hunks.at(-1)?.lines.push(line);
    isInHunk = isShown;
  }
  return hunks;
}

export function countLines(hunks: Hunk[]) {
  const lines = hunks.flatMap((hunk) => hunk.lines);
  const count = (change: Line["change"]) => lines.filter((line) => line.change === change).length;
  return { added: count("added"), removed: count("removed") };
}

/** What a patch's header says of a file. A pure rename has none of it. */
export interface Sides {
  /** Its git mode before the change, and after. A side that lacks the file has none. */
  old?: string;
  new?: string;
  /** The hashes of both contents, which tell when a binary file has changed again. */
  blobs?: string;
}

/** The sides of each file in a git patch, in the order of `parsePatch`. */
export function parseSides(patch: string): Sides[] {
  const files: Sides[] = [];
  let header = "";
  // A line of a hunk begins with a sign or a space, so it cannot pass for a header.
  for (const line of patch.split("\n")) {
    if (line.startsWith("diff --git ") && line !== header) {
      files.push({});
      header = line;
    }
    const file = files.at(-1) ?? {};
    const [, change, mode] = /^(old|new|deleted) (?:file )?mode (\d+)$/.exec(line) ?? [];
    if (change) file[change === "new" ? "new" : "old"] = mode;
    const [, blobs, sameMode] = /^index (\S+)(?: (\d+))?$/.exec(line) ?? [];
    if (blobs) file.blobs = blobs;
    if (sameMode) [file.old, file.new] = [sameMode, sameMode];
  }
  return files;
}
