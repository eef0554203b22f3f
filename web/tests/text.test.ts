import { expect, test } from "@playwright/test";
import type { SessionEvent } from "../src/api/types";
import { parsePatch } from "../src/text/patch";
import { append, PIECE_CHARS, type Placed } from "../src/transcript/entries";
import { rowsOf } from "../src/transcript/rows";

const common = { session: "s", at: "", turn: 1 };
const textsOf = (entries: Placed[]) =>
  entries.map((entry) => ("text" in entry && entry.text) || entry.kind);

function streamed(chunks: string[]): Placed[] {
  const entries: Placed[] = [];
  let seq = 0;
  for (const text of chunks) {
    seq += Buffer.byteLength(text);
    append(entries, { ...common, kind: "text", seq, text });
  }
  return entries;
}

test("long text is cut into pieces that each end at a true cursor", () => {
  const chunks = Array<string>(5000).fill("é🐴x");
  const entries = streamed(chunks);
  expect(entries.length).toBeGreaterThan(2);
  expect(textsOf(entries).join("")).toBe(chunks.join(""));
  for (const [index, { seq }] of entries.entries()) {
    expect(seq).toBe(Buffer.byteLength(textsOf(entries.slice(0, index + 1)).join("")));
  }
});

test("a code block that spans pieces is reopened, and only while it is open", () => {
  const [code, prose] = ["let a;\n\n", "Words.\n\n"].map((line) => line.repeat(PIECE_CHARS / 5));
  const rows = textsOf(rowsOf(streamed([`\`\`\`js\n${code}\`\`\`\n\n${prose}`])));
  expect(rows.map((text) => text.startsWith("```js\n"))).toEqual([true, true, false, false]);
});

test("a call keeps its place, and its update does not split the text after it", () => {
  const entries: Placed[] = [];
  const events: SessionEvent[] = [
    { ...common, kind: "tool", seq: 1, first_seq: 1, tool: { status: "pending" } },
    { ...common, kind: "text", seq: 4, text: "**a" },
    { ...common, kind: "tool", seq: 5, first_seq: 1, tool: { status: "completed" } },
    { ...common, kind: "text", seq: 8, text: "b**" },
  ];
  for (const event of events) append(entries, event);
  expect(rowsOf(entries)).toMatchObject([{ tool: { status: "completed" } }, { text: "**ab**" }]);
});

test("a patch gives one entry for each file, whatever its lines look like", () => {
  const patch = [
    ...["diff --git a/pic b/pic", "Binary files a/pic and b/pic differ"],
    ...["diff --git a/x b/x", "--- a/x", "+++ /dev/null", "@@ -7 +0,0 @@", "--- a dash"],
    "\\ No newline at end of file",
    ...["diff --git a/x b/x", "--- /dev/null", "+++ b/x", "@@ -0,0 +1 @@", "+diff --git a/y b/y"],
  ];
  const files = parsePatch(patch.join("\n")).map((hunks) => hunks.flatMap(({ lines }) => lines));
  expect(files).toEqual([
    [],
    [
      { change: "removed", text: "-- a dash", old: 7 },
      { change: "added", text: "diff --git a/y b/y", new: 1 },
    ],
  ]);
});

test("pieces are added to their call once each, and only the end of a long output is kept", () => {
  const entries: Placed[] = [];
  const piece = (seq: number, text: string) =>
    append(entries, { ...common, kind: "tool_output", seq, id: "a", first_seq: 1, text });
  append(entries, { ...common, kind: "tool", seq: 1, first_seq: 1, tool: { id: "a" } });
  piece(2, "one ");
  piece(3, "two");
  piece(2, "one ");
  expect(entries).toMatchObject([{ seq: 3, tool: { content: [{ text: "one two" }] } }]);

  for (let seq = 4; seq < 1004; seq += 1) piece(seq, `${"x".repeat(1000)} ${seq}`);
  expect(JSON.stringify(entries)).toContain("x 1003");
  expect(JSON.stringify(entries).length).toBeLessThan(300_000);
});
