import { api, data, failureOf, on, send } from "../api/client";
import type { ApprovalPolicy, QuestionResponse, Session, SettleComments } from "../api/types";
import { navigate, sessionPath } from "../lib/router";
import { cancelOperation, isAbout } from "../state/operations";
import { toast } from "../ui/Toasts";

const LONG_POLL_SECONDS = 50;

export const start = (id: string) => api.POST("/v1/sessions/{id}/start", { ...on(id), body: {} });
export const retry = (id: string, at?: string) =>
  api.POST("/v1/sessions/{id}/retry", { ...on(id), body: { at } });
export const stop = (id: string) => api.POST("/v1/sessions/{id}/stop", on(id));
export const ensure = (id: string) => api.POST("/v1/sessions/{id}/ensure", on(id));

/** With no `turn`, it also ends a goal, or dismisses one that has ended. */
export function cancel(id: string, turn?: number) {
  return api.POST("/v1/sessions/{id}/cancel", { ...on(id), body: { turn } });
}

export function resumeGoal(id: string, max_rounds?: number) {
  return api.POST("/v1/sessions/{id}/goal/resume", { ...on(id), body: { max_rounds } });
}

export function restore(id: string) {
  return api.POST("/v1/sessions/{id}/restore", on(id));
}

export function remove(id: string, force: boolean) {
  return api.DELETE("/v1/sessions/{id}", { params: { path: { id }, query: { force } } });
}

export async function restartAgent(id: string): Promise<void> {
  await api.POST("/v1/sessions/{id}/reprepare", { ...on(id), body: {} });
  toast("The agent restarts with the current configuration.");
}

export function setNeeds(id: string, needs: string[]) {
  return api.PUT("/v1/sessions/{id}/needs", { ...on(id), body: { needs } });
}

export function setPolicy(id: string, approve: ApprovalPolicy) {
  return api.PUT("/v1/sessions/{id}/policy", { ...on(id), body: { approve } });
}

/** Another device or a terminal can answer first, and that is no failure. */
async function unlessAnswered(answering: Promise<unknown>): Promise<void> {
  try {
    await answering;
  } catch (error) {
    if (failureOf(error).code !== "already_answered") throw error;
    toast("That has been answered already.");
  }
}

export function answer(id: string, request: string, option: string, reason?: string) {
  const [params, body] = [{ path: { id, request } }, { option, reason }];
  return unlessAnswered(api.POST("/v1/sessions/{id}/approvals/{request}", { params, body }));
}

export function respond(id: string, question: string, body: QuestionResponse) {
  const params = { path: { id, question } };
  return unlessAnswered(api.POST("/v1/sessions/{id}/questions/{question}", { params, body }));
}

export async function takeOver(id: string): Promise<void> {
  await api.POST("/v1/sessions/{id}/takeover", { ...on(id), body: {} });
  navigate(sessionPath(id, "terminal"));
}

export async function push(id: string): Promise<void> {
  const pushed = await data(api.POST("/v1/sessions/{id}/push", { ...on(id), body: {} }));
  const caveat = pushed.uncommitted ? " Uncommitted changes were left out." : "";
  toast(`Pushed \`${pushed.branch}\` to \`${pushed.remote}\`.${caveat}`);
}

export function settleComments(id: string, body: SettleComments) {
  return api.POST("/v1/sessions/{id}/comments", { ...on(id), body });
}

export async function stopWatching({ id, name }: Session): Promise<void> {
  const operations = await data(api.GET("/v1/operations"));
  const watch = operations.find((one) => one.kind === "watch" && isAbout(one, id));
  if (!watch) throw new Error(`\`${name}\` has no watch of its own to stop`);
  await cancelOperation(watch);
  toast(`The pull request of \`${name}\` is no longer watched.`);
}

/** The session shows its progress and a failed check. A toast says what else became of it. */
export async function runCheck({ id, name }: Session, { fix = false } = {}): Promise<void> {
  const body = { sessions: [id], fix, attended: fix };
  let check = await data(api.POST("/v1/checks/start", { body }));
  while (!check.ended_at) {
    const params = { path: { operation: check.id }, query: { wait: LONG_POLL_SECONDS } };
    check = await data(api.GET("/v1/operations/{operation}", { params }));
  }
  if (!check.error) toast(`\`${name}\` passed the check.`);
  else if (check.status === "failed" && check.error.code !== "check_failed") {
    toast(`\`${name}\` was not checked: ${check.error.message.split("\n")[0]}`, { isError: true });
  }
}

export async function download({ id, name }: Session, format: "markdown" | "json"): Promise<void> {
  const response = await send(new Request(`/v1/sessions/${id}/export?format=${format}`));
  const href = URL.createObjectURL(await response.blob());
  const file = `${name}.${format === "json" ? "json" : "md"}`;
  Object.assign(document.createElement("a"), { href, download: file }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
