import { listSessions, MAX_SESSIONS } from "../api/queries";
import { refresh } from "../api/queryClient";
import { follow } from "../api/stream";
import type { Change, Session } from "../api/types";
import { Store, useStore } from "../lib/store";
import { toast } from "../ui/Toasts";
import { connection, isVisible } from "./connection";
import { refreshOperations } from "./operations";
import { refreshSchedules } from "./schedules";

/** The sessions that are not archived, newest first. Null until they have been listed. */
export const sessions = new Store<Session[] | null>(null);

/** A dialog is given its session once, and has to keep up with it. */
export function useLatest(session: Session): Session {
  return useStore(sessions)?.find(({ id }) => id === session.id) ?? session;
}

/** Whether this tab holds the lock that lets one tab keep its stream open while hidden. */
export const isWatcher = new Store(!navigator.locks);

function withChange(all: Session[], change: Change): Session[] {
  if (change.kind === "removed") return all.filter(({ id }) => id !== change.id);
  if (change.kind !== "session") return all;
  const { session } = change;
  if (session.archived_at) return all.filter(({ id }) => id !== session.id);
  if (all.some(({ id }) => id === session.id)) {
    return all.map((old) => (old.id === session.id ? session : old));
  }
  const newestFirst = (a: Session, b: Session) => b.created_at.localeCompare(a.created_at);
  return [session, ...all].sort(newestFirst).slice(0, MAX_SESSIONS);
}

function mayChangeOperations(all: Session[], change: Change): boolean {
  if (change.kind !== "session") return true;
  const old = all.find(({ id }) => id === change.session.id);
  return !old || JSON.stringify(old.activity) !== JSON.stringify(change.session.activity);
}

async function apply(changes: Change[]): Promise<void> {
  const before = sessions.get() ?? [];
  let all = before;
  for (const change of changes) {
    all = change.kind === "reset" ? await listSessions() : withChange(all, change);
  }
  sessions.set(all);
  if (connection.get() === "lost") {
    refresh();
    toast("Reconnected to Hostler.");
  }
  connection.set("live");
  if (changes.some((change) => mayChangeOperations(before, change))) refreshOperations();
  // A schedule and a task's attempts are operations too.
  if (changes.some(({ kind }) => kind === "operations" || kind === "reset")) {
    refreshSchedules();
    refresh(["attempts"]);
  }
}

/**
 * Keeps `sessions` current until the returned function is called. A browser allows six
 * connections to one host, so of the hidden tabs only one holds a stream open.
 */
export function watchSessions(): () => void {
  const ended = new AbortController();
  let stream: AbortController | null = null;
  const updateStream = () => {
    if (ended.signal.aborted || !(isVisible.get() || isWatcher.get())) {
      stream?.abort();
      stream = null;
    } else if (!stream) {
      stream = new AbortController();
      const onLost = () => connection.set("lost");
      const url = () => "/v1/changes?operations=true";
      void follow({ url, signal: stream.signal, onMessages: apply, onLost });
    }
  };
  const holdLock = async () => {
    if (ended.signal.aborted) return;
    isWatcher.set(true);
    await new Promise((release) => ended.signal.addEventListener("abort", release));
    isWatcher.set(false);
  };
  navigator.locks?.request("watcher", { signal: ended.signal }, holdLock).catch((error) => {
    if (!ended.signal.aborted) console.warn("The watcher lock could not be taken:", error);
  });
  const subscriptions = [isVisible.subscribe(updateStream), isWatcher.subscribe(updateStream)];
  updateStream();
  return () => {
    ended.abort();
    for (const unsubscribe of subscriptions) unsubscribe();
    updateStream();
  };
}
