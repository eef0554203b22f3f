import type { EventOf, SessionEvent } from "../api/types";
import { withPiece } from "./pieces";

/** Only the piece that is growing gets parsed again, so a long reply is kept in pieces. */
export const PIECE_CHARS = 4000;

export type Prose = EventOf<"text" | "thought"> & { beginsPiece?: boolean };

/** An event as the page keeps it. Its `seq` is always a cursor that the daemon can resume from. */
export type Entry = Prose | Exclude<SessionEvent, { kind: "text" | "thought" }>;

const SHOWN_KINDS = new Set<SessionEvent["kind"]>([
  "prompt",
  "text",
  "thought",
  "tool",
  "tool_output",
  "message_break",
  "image",
  "compaction",
  "approval_answered",
  "question_asked",
  "question_answered",
  "turn_ended",
  "checkpoint",
  "notice",
  "diagnostic",
  "script",
  "rewound",
  "forked",
]);

const encoder = new TextEncoder();
const byteLength = (text: string) => encoder.encode(text).length;

export const isProse = (entry: Entry | undefined): entry is Prose =>
  entry?.kind === "text" || entry?.kind === "thought";

/** `position` is the `seq` at which an entry began. Entries are sorted by it, and it never changes. */
export type Placed = Entry & { position: number };

/** Adds an event that is later than all of `entries`. */
export function append(entries: Placed[], event: SessionEvent): void {
  if (!SHOWN_KINDS.has(event.kind)) return;
  if (event.kind === "tool_output") appendOutput(entries, event);
  else if (event.kind === "tool") insert(entries, { ...event, position: event.first_seq });
  else if (isProse(event)) appendProse(entries, event);
  else entries.push({ ...event, position: event.seq });
}

/** Inserts an entry in sorted order. A tool call's later state replaces its earlier one. */
export function insert(entries: Placed[], entry: Placed): void {
  const before = entries.findLastIndex(({ position }) => position <= entry.position);
  const old = entries[before];
  if (old?.position !== entry.position) entries.splice(before + 1, 0, entry);
  else if (old.seq < entry.seq) entries[before] = entry;
}

function appendOutput(entries: Placed[], piece: EventOf<"tool_output">): void {
  const index = entries.findLastIndex(({ position }) => position === piece.first_seq);
  const call = entries[index];
  // A stream that is resumed from further back repeats pieces that the call has.
  if (call?.kind !== "tool" || call.seq >= piece.seq) return;
  entries[index] = { ...call, seq: piece.seq, tool: withPiece(call.tool, piece) };
}

function appendProse(entries: Placed[], event: Prose): void {
  const start = event.seq - byteLength(event.text);
  const last = entries.at(-1);
  let piece: Prose & Placed = { ...event, position: start + 1 };
  if (isProse(last) && last.kind === event.kind && last.turn === event.turn && last.seq === start) {
    entries.pop();
    piece = { ...last, seq: event.seq, text: last.text + event.text };
  }
  for (let cut = cutPoint(piece.text); cut > 0; cut = cutPoint(piece.text)) {
    const text = piece.text.slice(0, cut);
    const seq: number = piece.position - 1 + byteLength(text);
    entries.push({ ...piece, text, seq });
    piece = { ...piece, text: piece.text.slice(cut), position: seq + 1, beginsPiece: true };
  }
  entries.push(piece);
}

/** Where to split long text: between paragraphs, else between lines, else anywhere. 0 for no split. */
function cutPoint(text: string): number {
  if (text.length <= PIECE_CHARS) return 0;
  const longest = 2 * PIECE_CHARS;
  const paragraph = text.slice(PIECE_CHARS, longest).search(/\n\n\S/);
  if (paragraph >= 0) return PIECE_CHARS + paragraph + 2;
  if (text.length <= longest) return 0;
  const line = text.lastIndexOf("\n", longest - 1) + 1;
  if (line > PIECE_CHARS) return line;
  return /[\udc00-\udfff]/.test(text.charAt(longest)) ? longest - 1 : longest;
}

const weights = new WeakMap<Entry, number>();

/** About how many characters an entry holds. A call's output is not copied to be measured. */
function sizeOf(entry: Entry): number {
  if (entry.kind === "image") return entry.data.length;
  if (entry.kind === "question_asked") return JSON.stringify(entry).length;
  if (entry.kind === "question_answered") return JSON.stringify(entry.content).length;
  if (entry.kind !== "tool") return "text" in entry ? (entry.text?.length ?? 0) : 0;
  const { content = [], ...rest } = entry.tool;
  const sizes = content.map(
    (part) => (part.type === "text" ? part.text : JSON.stringify(part)).length,
  );
  return sizes.reduce((sum, size) => sum + size, JSON.stringify(rest).length);
}

/** What an entry costs to keep on the page, in characters of prose. Folded output costs less. */
export function weightOf(entry: Entry): number {
  const ROW = 400;
  const FOLDED = 1 / 16;
  if (isProse(entry)) return ROW + entry.text.length;
  const weight = weights.get(entry) ?? ROW + sizeOf(entry) * FOLDED;
  weights.set(entry, weight);
  return weight;
}

/**
 * How many entries, counted from the first, fit in `budget`. Folded entries take little room on the
 * screen, so a screenful of them is counted whatever it weighs. Prose never exceeds the budget.
 */
export function countWithin(entries: Entry[], budget: number): number {
  const SCREENFUL = 30;
  let [total, prose] = [0, 0];
  for (const [index, entry] of entries.entries()) {
    const weight = weightOf(entry);
    total += weight;
    if (isProse(entry)) prose += weight;
    if (prose > budget || (total > budget && index >= SCREENFUL)) return index;
  }
  return entries.length;
}
