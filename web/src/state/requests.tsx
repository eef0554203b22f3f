// The syncs, descriptions and pull requests that this browser has asked for, and how they ended.

import { useState } from "react";
import { api, data } from "../api/client";
import { useDetail } from "../api/queries";
import type { Failure, Operation, Session, Synced } from "../api/types";
import { plural, randomId } from "../lib/format";
import { clearForm } from "../lib/forms";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { useSubmit } from "../ui/Dialog";
import { toast } from "../ui/Toasts";
import { editsOf } from "./descriptions";
import { isAbout, OperationFollower, refreshOperations, useOperations } from "./operations";

/** One sync may name 100 sessions, and each has a result of its own. */
const MOST_REMEMBERED = 200;

export const REQUEST_KINDS = ["sync", "describe", "pull_request"] as const;
export type RequestKind = (typeof REQUEST_KINDS)[number];

interface Ending {
  at: string;
  /** One line that says how it went. */
  outcome: string;
  error?: Failure | null;
  synced?: Synced;
}

interface Followed {
  kind: RequestKind;
  session: string;
  name: string;
  operation: string;
  /** The event cursor after which its output begins. */
  after: number;
  /** A copy, since the daemon keeps only the latest operations that have ended. */
  ended?: Ending;
}

const requests = saved<Followed[]>("requests", []);

export const requestFormOf = (kind: RequestKind, session: string) => `${kind}.${session}`;

export function forgetRequest(kind: RequestKind, session: string): void {
  requests.update((all) => all.filter((one) => one.kind !== kind || one.session !== session));
}

function syncOutcome({ name, status, target, from_target, from_others, fixed }: Synced): string {
  const its = target ? `\`${target}\`` : "its target";
  if (status === "up_to_date") return `\`${name}\` is up to date with ${its}.`;
  if (status === "undone") return `The last sync of \`${name}\` is undone.`;
  if (status === "skipped") return `\`${name}\` was not synced.`;
  const taken = [
    from_target > 0 && `${plural(from_target, "commit")} from ${its}`,
    from_others > 0 && `${plural(from_others, "commit")} that others pushed`,
  ].filter(Boolean);
  const how = status === "rebased" ? "a rebase" : fixed ? "a merge, after a fix" : "a merge";
  if (taken.length === 0) return `\`${name}\` caught up with ${its} by ${how}.`;
  return `\`${name}\` took in ${taken.join(" and ")} by ${how}.`;
}

function outcomeOf({ kind, name }: Followed, { error, synced }: Omit<Ending, "outcome">): string {
  if (error) {
    const verb = { sync: "synced", describe: "described", pull_request: "published" }[kind];
    return `\`${name}\` was not ${verb}: ${error.message.split("\n")[0]}`;
  }
  if (synced) return syncOutcome(synced);
  if (kind === "describe") return `The description of \`${name}\` is saved.`;
  return `The pull request of \`${name}\` has all of its work.`;
}

function follow(kind: RequestKind, session: Session, started: Operation): void {
  const { id, name, last_seq: after } = session;
  forgetRequest(kind, id);
  const followed = { kind, session: id, name, operation: started.id, after };
  requests.update((all) => [...all, followed].slice(-MOST_REMEMBERED));
  // One that is refused at once has no record to read later.
  storeEnding(id, started);
  refreshOperations();
}

export async function startSyncs(chosen: Session[], key: string): Promise<void> {
  const body = { sessions: chosen.map(({ id }) => id), key };
  const started = await data(api.POST("/v1/syncs", { body }));
  for (const session of chosen) follow("sync", session, started);
}

function storeEnding(session: string, { id, ended_at: at, ...operation }: Operation): void {
  const followed = requests.get().find((one) => one.operation === id && one.session === session);
  if (!at || !followed || followed.ended) return;
  const { kind } = followed;
  const synced = operation.synced?.find((one) => one.session === session);
  // The operation's own error may be about another of its sessions.
  const hasEnded = synced && synced.status !== "skipped";
  const result = { at, synced, error: synced?.error ?? (hasEnded ? null : operation.error) };
  const ended = { ...result, outcome: outcomeOf(followed, result) };
  requests.update((all) => all.map((one) => (one === followed ? { ...one, ended } : one)));
  if (kind !== "sync" && !ended.error) editsOf(session).set({});
  if (!ended.error) clearForm(requestFormOf(kind, session));
  if (!document.querySelector(`[data-shows-requests="${session}"]`)) {
    toast(ended.outcome, { isError: Boolean(ended.error) });
  }
}

/** The session's operation of this kind, whoever started it, or else how the last one ended. */
export function useRequestState(kind: RequestKind, session: Session) {
  const followed = useStore(requests).find(
    (one) => one.kind === kind && one.session === session.id,
  );
  const ended = followed?.ended;
  const running = useOperations().find(
    (one) =>
      one.kind === kind && isAbout(one, session.id) && !(ended && one.id === followed.operation),
  );
  const lastStart = useDetail(session.id).data?.turns?.findLast((turn) => turn.started_at);
  // A watch may begin a turn at once, and the dialog must still say that the push succeeded.
  const canExpire = ended && (kind === "sync" || ended.error);
  const isOutdated = canExpire && Date.parse(lastStart?.started_at ?? "") > Date.parse(ended.at);
  return {
    running,
    isRunning: Boolean(running || (followed && !ended)),
    ended: running || isOutdated ? undefined : ended,
    after: isOutdated ? null : (followed?.after ?? null),
  };
}

type Call = (common: { key: string; attended: boolean }) => Promise<{ data?: Operation }>;

/** As `useRequestState`, for the dialog that starts one. */
export function useRequest(kind: RequestKind, session: Session) {
  const state = useRequestState(kind, session);
  const { isBusy: isStarting, error, submit } = useSubmit();
  // The same until a start is answered, so that a retry after a lost answer starts no second one.
  const [key, setKey] = useState(randomId);
  const start = (call: Call) =>
    submit(async () => {
      const started = await data(call({ key, attended: true }));
      setKey(randomId());
      follow(kind, session, started);
    });
  const isBusy = isStarting || state.isRunning;
  const ended = isBusy || error ? undefined : state.ended;
  return { ...state, start, isBusy, ended, failure: error ?? ended?.error };
}

/** Stores how each request ends, whichever page is open. */
export function RequestFollowers() {
  const open = useStore(requests).filter(({ ended }) => !ended);
  return open.map(({ kind, session, operation }) => (
    <OperationFollower
      key={session + operation}
      operation={operation}
      onRead={(found) => storeEnding(session, found)}
      onGone={() => forgetRequest(kind, session)}
    />
  ));
}
