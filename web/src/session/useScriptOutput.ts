import { useEffect, useState } from "react";
import { follow } from "../api/stream";
import type { SessionEvent } from "../api/types";

const OUTPUT_CHARS = 64 * 1024;

/** What the repository's scripts print after the cursor `after`. */
export function useScriptOutput(id: string, after: number | null): string {
  const [output, setOutput] = useState("");
  useEffect(() => {
    if (after === null) return;
    setOutput("");
    const stream = new AbortController();
    let cursor = after;
    void follow<SessionEvent>({
      url: () => `/v1/sessions/${id}/events?after=${cursor}`,
      signal: stream.signal,
      onMessages: (events) => {
        cursor = events.at(-1)?.seq ?? cursor;
        const text = events.map((event) => (event.kind === "script" ? event.text : "")).join("");
        setOutput((old) => (old + text).slice(-OUTPUT_CHARS));
      },
    });
    return () => stream.abort();
  }, [id, after]);
  return output;
}
