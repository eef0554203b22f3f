import { api, data } from "../api/client";
import { follow } from "../api/stream";
import type { Change, Session } from "../api/types";
import { Store } from "../lib/store";
import { toast } from "../ui/Toasts";
import { connections, isVisible, link } from "./connection";

const MOST_LISTED = 2000;
const REVIEW_EVERY_MS = 60_000;

/** The sessions that are not archived, newest first. Null until they have been listed. */
export const sessions = new Store<Session[] | null>(null);

/** By session id. Only a review has these, and the stream of changes does not. */
export const overlaps = new Store<Record<string, Session["overlaps"]>>({});

/** Whether this tab is the one that goes on watching while all are hidden. */
export const isWatcher = new Store(!navigator.locks);

export async function listSessions(query: { shelf?: "archived"; review?: boolean } = {}) {
  const found: Session[] = [];
  let after: number | undefined;
  do {
    const params = { query: { ...query, after, limit: 1000 } };
    const page = await data(api.GET("/v1/sessions", { params }));
    found.push(...page.items);
    after = page.next ?? undefined;
  } while (after !== undefined && found.length < MOST_LISTED);
  return found;
}

function withChange(all: Session[], change: Change): Session[] {
  if (change.kind === "removed") return all.filter(({ id }) => id !== change.id);
  if (change.kind !== "session") return all;
  const { session } = change;
  if (session.archived_at) return all.filter(({ id }) => id !== session.id);
  if (all.some(({ id }) => id === session.id)) {
    return all.map((old) => (old.id === session.id ? session : old));
  }
  const newestFirst = (a: Session, b: Session) => b.created_at.localeCompare(a.created_at);
  return [session, ...all].sort(newestFirst).slice(0, MOST_LISTED);
}

let review: "idle" | "running" | "stale" = "idle";

/** A review runs git in every worktree, so requests for one are folded together. */
export async function reviewSessions(): Promise<void> {
  if (review !== "idle") {
    review = "stale";
    return;
  }
  review = "running";
  const reviewed = await listSessions({ review: true }).catch(() => null);
  if (reviewed) overlaps.set(Object.fromEntries(reviewed.map((one) => [one.id, one.overlaps])));
  setTimeout(() => {
    const isStale = review === "stale";
    review = "idle";
    if (isStale) void reviewSessions();
  }, 1000);
}

/** Changes when the files of some worktree have come to rest, or have landed. */
function filesVersion(all: Session[]): string {
  const isAtRest = (one: Session) => one.status !== "running" && !one.checkpointing;
  return all
    .filter(isAtRest)
    .map((one) => one.id + one.workspace.repos[0]?.landed)
    .join();
}

async function apply(changes: Change[]): Promise<void> {
  const before = sessions.get() ?? [];
  let all = before;
  for (const change of changes) {
    all = change.kind === "reset" ? await listSessions() : withChange(all, change);
  }
  sessions.set(all);
  if (link.get() === "lost") {
    connections.update((count) => count + 1);
    toast("Reconnected to Hostler.");
  }
  link.set("live");
  if (isVisible.get() && filesVersion(all) !== filesVersion(before)) void reviewSessions();
}

/**
 * Keeps `sessions` current until the returned function is called. A browser allows six
 * connections to one host, so of the hidden tabs only one holds a stream open.
 */
export function watchSessions(): () => void {
  const ended = new AbortController();
  let stream: AbortController | null = null;
  const reconsider = () => {
    if (ended.signal.aborted || !(isVisible.get() || isWatcher.get())) {
      stream?.abort();
      stream = null;
    } else if (!stream) {
      stream = new AbortController();
      const onLost = () => link.set("lost");
      void follow({ url: () => "/v1/changes", signal: stream.signal, onMessages: apply, onLost });
    }
  };
  const watch = async () => {
    if (ended.signal.aborted) return;
    isWatcher.set(true);
    await new Promise((release) => ended.signal.addEventListener("abort", release));
    isWatcher.set(false);
  };
  navigator.locks?.request("watcher", { signal: ended.signal }, watch).catch(() => {});
  const subscriptions = [isVisible.subscribe(reconsider), isWatcher.subscribe(reconsider)];
  const reviews = setInterval(() => isVisible.get() && reviewSessions(), REVIEW_EVERY_MS);
  reconsider();
  return () => {
    ended.abort();
    clearInterval(reviews);
    for (const unsubscribe of subscriptions) unsubscribe();
    reconsider();
  };
}
