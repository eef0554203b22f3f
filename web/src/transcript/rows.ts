import type { EventOf, Question } from "../api/types";
import { isProse, PIECE_CHARS, type Placed } from "./entries";

const LONGEST_OUTPUT = 32 * 1024;

type PlacedOf<Kind extends Placed["kind"]> = Extract<Placed, { kind: Kind }>;

/** A tool call. A sub-agent has the `calls` that it made. */
export type CallRow = PlacedOf<"tool"> & { calls?: CallRow[] };
type AnswerRow = PlacedOf<"question_answered"> & { question?: Question };

/** An entry, with what other entries add to it. */
export type TranscriptRow =
  CallRow | AnswerRow | Exclude<Placed, { kind: "tool" | "question_answered" }>;

/** The opening line of the code fence that is still open at the end of `text`, if any. */
function openFence(text: string): string | null {
  let open: { line: string; marks: string } | null = null;
  for (const [line, marks = "", rest = ""] of text.matchAll(/^ {0,3}(`{3,}|~{3,})(.*)$/gm)) {
    if (!open) open = { line, marks };
    else if (marks.startsWith(open.marks) && !rest.trim()) open = null;
  }
  return open?.line ?? null;
}

function isShown(entry: Placed): boolean {
  if (entry.kind === "checkpoint") return entry.files_changed > 0;
  if (entry.kind === "approval_answered") return entry.by === "person";
  // A steered prompt is a message in another turn, which goes on.
  return entry.kind !== "turn_ended" || entry.stop_reason !== "steered";
}

/** Moves each call under the sub-agent that made it, if the page holds that one. */
function nestCalls(entries: Placed[]): TranscriptRow[] {
  const subagents = new Map<string | undefined, CallRow[]>();
  return entries.flatMap((entry): TranscriptRow[] => {
    if (entry.kind !== "tool") return [entry];
    const { id, parent, subagent } = entry.tool;
    const siblings = parent ? subagents.get(parent) : undefined;
    const calls: CallRow[] = [];
    const row = subagent ? { ...entry, calls } : entry;
    if (subagent) subagents.set(id, calls);
    siblings?.push(row);
    return siblings ? [] : [row];
  });
}

/** Makes one row of a question and its answer, and one of all the states of a compaction. */
function pairUp(entries: TranscriptRow[]): TranscriptRow[] {
  const rows: TranscriptRow[] = [];
  const places = new Map<string, number>();
  for (const entry of entries) {
    const key = keyOf(entry);
    const place = key === null ? undefined : places.get(key);
    const first = place === undefined ? undefined : rows[place];
    if (place === undefined || !first) {
      if (key !== null) places.set(key, rows.length);
      rows.push(entry);
    } else if (entry.kind === "question_answered" && first.kind === "question_asked") {
      rows[place] = { ...entry, position: first.position, question: first };
    } else if (entry.kind === "compaction" && first.kind === "compaction") {
      rows[place] = { ...entry, position: first.position, text: entry.text ?? first.text };
    }
  }
  return rows;
}

function keyOf(row: TranscriptRow): string | null {
  if (row.kind === "compaction") return `compaction ${row.turn} ${row.id}`;
  const isQuestion = row.kind === "question_asked" || row.kind === "question_answered";
  return isQuestion ? `question ${row.id}` : null;
}

type Streamed = EventOf<"text" | "thought" | "script" | "diagnostic">;

const isStreamed = (row: TranscriptRow | undefined): row is TranscriptRow & Streamed =>
  isProse(row) || row?.kind === "script" || row?.kind === "diagnostic";

/** Joins the entries that read as one, such as text on both sides of an event that is not shown. */
function joinText(entries: TranscriptRow[], plainAfter: number): TranscriptRow[] {
  const rows: TranscriptRow[] = [];
  for (const entry of entries) {
    const last = rows.at(-1);
    const goesOn = last?.kind === entry.kind && last.turn === entry.turn;
    if (!goesOn || !isStreamed(entry) || !isStreamed(last)) {
      rows.push(entry);
    } else if (entry.kind !== "text") {
      const isSameScript = !("script" in last && "script" in entry) || last.script === entry.script;
      if (isSameScript && last.text.length < LONGEST_OUTPUT) {
        rows[rows.length - 1] = { ...last, seq: entry.seq, text: last.text + entry.text };
      } else rows.push(entry);
    } else if (entry.beginsPiece || last.text.length > 3 * PIECE_CHARS) {
      const fence = entry.position <= plainAfter && openFence(last.text);
      rows.push(fence ? { ...entry, text: `${fence}\n${entry.text}` } : entry);
    } else rows[rows.length - 1] = { ...last, seq: entry.seq, text: last.text + entry.text };
  }
  return rows;
}

/** Text after the position `plainAfter` is not Markdown. */
export function rowsOf(entries: Placed[], plainAfter = Number.POSITIVE_INFINITY): TranscriptRow[] {
  const rows = joinText(pairUp(nestCalls(entries.filter(isShown))), plainAfter);
  // A break has done its work once it has kept two messages from being joined.
  return rows.filter(({ kind }) => kind !== "message_break");
}

/** Whether the row shows the message that begins just after the cursor `after`. */
export function holds(row: TranscriptRow, after: number): boolean {
  if (row.position === after + 1) return true;
  if (row.kind === "tool") return row.calls?.some((call) => holds(call, after)) ?? false;
  return row.kind === "text" && row.position <= after && after < row.seq;
}
