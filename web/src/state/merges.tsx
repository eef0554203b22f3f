import { api, data } from "../api/client";
import { useDetail } from "../api/queries";
import type { Merge, Merged, Operation, Session } from "../api/types";
import { clearForm } from "../lib/forms";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { toast } from "../ui/Toasts";
import { isAbout, OperationFollower, refreshOperations, useOperations } from "./operations";

/** One request may name 100 sessions, and each has a result of its own. */
const MOST_REMEMBERED = 200;

interface Followed {
  operation: string;
  /** The event cursor after which the check's output begins. */
  after: number;
  /** If not, and the session has landed by now, a failure is no longer news. */
  hadLanded: boolean;
  /** A copy, since the daemon keeps only the latest operations that have ended. */
  ended?: { at: string; result: Merged };
}

/** By session id: its latest merge that this browser has started or watched. */
const merges = saved<Record<string, Followed>>("merges", {});

const hasLanded = ({ workspace }: Session) => workspace.repos.some((repo) => repo.landed);

export const mergeFormOf = (session: string) => `merge.${session}`;

export function forgetMerge(session: string): void {
  merges.update(({ [session]: _, ...rest }) => rest);
}

export function followMerge(session: Session, operation: string): void {
  merges.update(({ [session.id]: old, ...rest }) => {
    const own =
      old?.operation === operation
        ? old
        : { operation, after: session.last_seq, hadLanded: hasLanded(session) };
    return Object.fromEntries([...Object.entries(rest), [session.id, own]].slice(-MOST_REMEMBERED));
  });
}

export async function startMerges(queue: Session[], how: Omit<Merge, "sessions">): Promise<void> {
  const body = { sessions: queue.map(({ id }) => id), ...how };
  const started = await data(api.POST("/v1/merges/start", { body }));
  for (const session of queue) {
    followMerge(session, started.id);
    // A merge that is refused at once has no record to read later.
    storeResult(session.id, started);
  }
  refreshOperations();
}

export function outcomeOf({ status, name, target, commit, fixed, error }: Merged): string {
  if (status === "up_to_date") return `\`${target}\` has all of \`${name}\` already.`;
  if (status === "mergeable") return `\`${name}\` would merge into \`${target}\`.`;
  if (status === "merged") {
    const fix = fixed ? ", with the agent's fix" : "";
    return `Merged \`${name}\` into \`${target}\` as \`${commit?.slice(0, 7)}\`${fix}.`;
  }
  const reason = error?.message.split("\n")[0] ?? "the merge ended before its turn";
  return `\`${name}\` was not merged: ${reason}`;
}

/** The session's merge in progress, whoever started it, or else the result of its last one. */
export function useMerge(session: Session) {
  const followed = useStore(merges)[session.id];
  const ended = followed?.ended;
  const running = useOperations().find(
    (one) =>
      one.kind === "merge" && isAbout(one, session.id) && !(ended && one.id === followed.operation),
  );
  const lastStart = useDetail(session.id).data?.turns?.findLast((turn) => turn.started_at);
  const isOutdated =
    ended &&
    (Date.parse(lastStart?.started_at ?? "") > Date.parse(ended.at) ||
      (ended.result.error && !followed.hadLanded && hasLanded(session)));
  return {
    running,
    isRunning: Boolean(running || (followed && !ended)),
    result: running || isOutdated ? undefined : ended?.result,
    after: isOutdated ? null : (followed?.after ?? null),
  };
}

/** Stores the result of each followed merge when it ends, whichever page is open. */
export function MergeFollowers() {
  const open = Object.entries(useStore(merges)).filter(([, { ended }]) => !ended);
  return open.map(([session, { operation }]) => (
    <OperationFollower
      key={session + operation}
      operation={operation}
      onRead={(found) => storeResult(session, found)}
      onGone={() => forgetMerge(session)}
    />
  ));
}

function storeResult(session: string, { id, ended_at: at, merged }: Operation): void {
  const followed = merges.get()[session];
  const result = merged.find((one) => one.session === session);
  if (!at || !result || followed?.operation !== id || followed.ended) return;
  merges.update((all) => ({ ...all, [session]: { ...followed, ended: { at, result } } }));
  if (result.status === "merged") clearForm(mergeFormOf(session));
  if (!document.querySelector(`[data-shows-merge="${session}"]`)) {
    toast(outcomeOf(result), { isError: Boolean(result.error) });
  }
}
