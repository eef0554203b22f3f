import { createParser } from "eventsource-parser";
import { doubtDaemon, send } from "./client";

/** The daemon sends a comment every 15 seconds, so a longer silence is a dead connection. */
const IDLE_TIMEOUT_MS = 40_000;
const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 2000;

interface FollowOptions<T> {
  /** Called for each connection, so that a reconnection can resume from the latest cursor. */
  url: () => string;
  signal: AbortSignal;
  /** The stream is not read until this returns, so a busy page slows the daemon down. */
  onMessages: (messages: T[]) => void | Promise<void>;
  onLost?: () => void;
}

/** Follows server-sent events until `signal` aborts. `EventSource` cannot send a token. */
export async function follow<T>(options: FollowOptions<T>): Promise<void> {
  let retryMs = FIRST_RETRY_MS;
  while (!options.signal.aborted) {
    try {
      for await (const messages of readEvents<T>(options.url(), options.signal)) {
        if (options.signal.aborted) return;
        await options.onMessages(messages);
        retryMs = FIRST_RETRY_MS;
      }
    } catch (error) {
      if (!options.signal.aborted) console.warn("An event stream failed, and is retried:", error);
    }
    if (options.signal.aborted) return;
    doubtDaemon();
    options.onLost?.();
    await new Promise((resolve) => setTimeout(resolve, retryMs));
    retryMs = Math.min(retryMs * 2, MAX_RETRY_MS);
  }
}

/** Yields one connection's messages, in a batch for each network read. `json` makes it a POST. */
export async function* readEvents<T>(
  url: string,
  signal: AbortSignal,
  json?: object,
): AsyncGenerator<T[]> {
  const connection = new AbortController();
  const close = () => connection.abort();
  signal.addEventListener("abort", close);
  let watchdog = setTimeout(close, IDLE_TIMEOUT_MS);
  try {
    const headers = new Headers({ Accept: "text/event-stream" });
    if (json) headers.set("Content-Type", "application/json");
    const post = json && { method: "POST", body: JSON.stringify(json) };
    const { body } = await send(new Request(url, { ...post, headers, signal: connection.signal }));
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    const batch: T[] = [];
    const parser = createParser({ onEvent: ({ data }) => batch.push(JSON.parse(data) as T) });
    while (reader) {
      const { value, done } = await reader.read();
      if (done) return;
      clearTimeout(watchdog);
      watchdog = setTimeout(close, IDLE_TIMEOUT_MS);
      parser.feed(value);
      if (batch.length > 0) yield batch.splice(0);
    }
  } finally {
    clearTimeout(watchdog);
    signal.removeEventListener("abort", close);
    close();
  }
}
