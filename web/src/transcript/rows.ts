import { isProse, PIECE_CHARS, type Placed } from "./entries";

const LONGEST_OUTPUT = 32 * 1024;

/** The opening line of the code fence that is still open at the end of `text`, if any. */
function openFence(text: string): string | null {
  let open: { line: string; marks: string } | null = null;
  for (const [line, marks = "", rest = ""] of text.matchAll(/^ {0,3}(`{3,}|~{3,})(.*)$/gm)) {
    if (!open) open = { line, marks };
    else if (marks.startsWith(open.marks) && !rest.trim()) open = null;
  }
  return open?.line ?? null;
}

/** Joins the entries that read as one, such as text on both sides of an event that is not shown. */
export function rowsOf(entries: Placed[]): Placed[] {
  const rows: Placed[] = [];
  for (const entry of entries) {
    const last = rows.at(-1);
    const goesOn = last?.kind === entry.kind && last.turn === entry.turn;
    if (entry.kind === "checkpoint" && entry.files_changed === 0) continue;
    if (entry.kind === "approval_answered" && entry.by !== "person") continue;
    if (!goesOn || entry.kind === "prompt" || !("text" in entry) || !("text" in last)) {
      rows.push(entry);
    } else if (!isProse(entry) || entry.kind === "thought") {
      const isSameScript = !("script" in last && "script" in entry) || last.script === entry.script;
      if (isSameScript && last.text.length < LONGEST_OUTPUT) {
        rows[rows.length - 1] = { ...last, seq: entry.seq, text: last.text + entry.text };
      } else rows.push(entry);
    } else if (entry.beginsPiece || last.text.length > 3 * PIECE_CHARS) {
      const fence = openFence(last.text);
      rows.push(fence ? { ...entry, text: `${fence}\n${entry.text}` } : entry);
    } else rows[rows.length - 1] = { ...last, seq: entry.seq, text: last.text + entry.text };
  }
  return rows;
}
