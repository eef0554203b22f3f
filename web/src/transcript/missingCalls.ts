import { api, data } from "../api/client";
import type { EventOf, SessionEvent } from "../api/types";
import type { Placed } from "./entries";

/**
 * The whole state of each call that gets a piece of output in `events`, but is not in `entries`.
 * A call that has been quiet for long has left the window, and a piece is no use without it.
 */
export async function readMissingCalls(
  id: string,
  events: SessionEvent[],
  entries: Placed[],
  signal: AbortSignal,
): Promise<EventOf<"tool">[]> {
  const held = new Set(entries.map(({ position }) => position));
  const calls: EventOf<"tool">[] = [];
  for (const event of events) {
    if (event.kind !== "tool" && event.kind !== "tool_output") continue;
    if (event.kind === "tool_output" && !held.has(event.first_seq)) {
      const call = await readCall(id, event, signal);
      if (call) calls.push(call);
    }
    held.add(event.first_seq);
  }
  return calls;
}

/** A reader that asks for no pieces gets the call's whole state, at this piece or after it. */
async function readCall(id: string, piece: EventOf<"tool_output">, signal: AbortSignal) {
  const isCall = (event: SessionEvent): event is EventOf<"tool"> =>
    event.kind === "tool" && event.first_seq === piece.first_seq;
  for (let after = piece.seq - 1; ; ) {
    const params = { path: { id }, query: { after } };
    const page = await data(api.GET("/v1/sessions/{id}/events", { params, signal }));
    // The route gives text only to a request for a stream.
    if (typeof page === "string") throw new Error("a page of events came as a stream");
    const call = page.items.find(isCall);
    if (call || !page.next) return call;
    after = page.next;
  }
}
