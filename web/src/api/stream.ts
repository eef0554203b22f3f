import { doubtDaemon, send } from "./client";

/** The daemon sends a comment every 15 seconds, so a longer silence is a dead connection. */
const SILENCE_MS = 40_000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 2000;

interface Following<T> {
  /** Asked for at each connection, so that it can carry the cursor. */
  url: () => string;
  signal: AbortSignal;
  /** Nothing more is read until it returns, so a busy page slows the sender down. */
  onMessages: (messages: T[]) => void | Promise<void>;
  onLost?: () => void;
}

/** Follows server-sent events until `signal` aborts. `EventSource` cannot send a token. */
export async function follow<T>(how: Following<T>): Promise<void> {
  let pause = FIRST_PAUSE_MS;
  while (!how.signal.aborted) {
    try {
      for await (const messages of read<T>(how.url(), how.signal)) {
        if (how.signal.aborted) return;
        await how.onMessages(messages);
        pause = FIRST_PAUSE_MS;
      }
    } catch {
      // Every failure has the same cure.
    }
    if (how.signal.aborted) return;
    doubtDaemon();
    how.onLost?.();
    await new Promise((resolve) => setTimeout(resolve, pause));
    pause = Math.min(pause * 2, LONGEST_PAUSE_MS);
  }
}

async function* read<T>(url: string, signal: AbortSignal): AsyncGenerator<T[]> {
  const connection = new AbortController();
  const close = () => connection.abort();
  signal.addEventListener("abort", close);
  let watchdog = setTimeout(close, SILENCE_MS);
  try {
    const headers = { Accept: "text/event-stream" };
    const { body } = await send(new Request(url, { headers, signal: connection.signal }));
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    let partial = "";
    while (reader) {
      const { value, done } = await reader.read();
      if (done) return;
      clearTimeout(watchdog);
      watchdog = setTimeout(close, SILENCE_MS);
      const lines = value.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      const messages = lines.filter((line) => line.startsWith("data:"));
      if (messages.length > 0) yield messages.map((line) => JSON.parse(line.slice(5)) as T);
    }
  } finally {
    clearTimeout(watchdog);
    signal.removeEventListener("abort", close);
    close();
  }
}
