import type { EventOf, Tool } from "../api/types";

/** Twice what an output box shows, so that the box still knows that it leaves something out. */
const KEPT_CHARS = 128 * 1024;

/** The call with a piece added to its output. Only the end of a long output is kept. */
export function withPiece(tool: Tool, { text }: EventOf<"tool_output">): Tool {
  const content = tool.content ?? [];
  const last = content.at(-1);
  const [before, old] = last?.type === "text" ? [content.slice(0, -1), last.text] : [content, ""];
  const whole = old + text;
  // Cutting copies the text, so it is done once in a while and not for each piece.
  const kept = whole.length > 2 * KEPT_CHARS ? whole.slice(-KEPT_CHARS) : whole;
  return { ...tool, content: [...before, { type: "text", text: kept }] };
}
