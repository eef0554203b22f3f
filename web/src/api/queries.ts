import { useQuery } from "@tanstack/react-query";
import { isUnreachable } from "../state/nodes";
import { api, data, on } from "./client";
import { useRefreshOnChange } from "./queryClient";
import type { Session } from "./types";

export const MAX_SESSIONS = 2000;

/** Changes when a session's turns or runs may have changed, but not with each streamed word. */
export function versionOf(session: Session | undefined): string {
  if (!session) return "";
  const { status, queued, live, checkpointing, agent, archived_at, last_seq, node } = session;
  const end = status === "running" ? null : last_seq;
  const isAway = isUnreachable(session);
  return [status, queued, live, checkpointing, agent, archived_at, end, node, isAway].join();
}

export function useAgents() {
  return useQuery({
    queryKey: ["agents"],
    queryFn: ({ signal }) => data(api.GET("/v1/agents", { signal })),
  });
}

/** A session with its turns and runs, which the listing leaves out. */
export function useDetail(id: string, version?: string) {
  const queryKey = ["session", id];
  useRefreshOnChange(queryKey, version);
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}", { ...on(id), signal })),
  });
}

/** The files that a session has changed and not merged yet. */
export function useChangedFiles(session: Session, isNeeded = true) {
  const queryKey = ["changed-files", session.id];
  const params = { path: { id: session.id }, query: { stat: true } };
  useRefreshOnChange(queryKey, versionOf(session));
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/diff", { params, signal })),
    enabled: isNeeded && session.workspace.repos.length > 0,
  }).data?.files;
}

/** How much of that there is, for a list: a worktree's last measurement, which runs no git. */
export function useWorkSize(session: Session) {
  const { work, workspace } = session;
  const files = useChangedFiles(session, !workspace.worktree) ?? [];
  if (!workspace.worktree) return { count: files.length, lines: files };
  const lines = [{ added: work?.insertions, removed: work?.deletions }];
  return { count: work?.files_changed ?? 0, lines };
}

export function useProject(cwd: string | null, target?: string) {
  const params = { query: { cwd: cwd ?? "", target: target || undefined } };
  return useQuery({
    queryKey: ["project", cwd, target],
    queryFn: ({ signal }) => data(api.GET("/v1/project", { params, signal })),
    enabled: cwd !== null,
  });
}

export async function listSessions(
  filter: { shelf?: "archived" | "removed"; review?: boolean } = {},
  signal?: AbortSignal,
) {
  const found: Session[] = [];
  let after: number | undefined;
  do {
    const params = { query: { ...filter, after, limit: 1000 } };
    const page = await data(api.GET("/v1/sessions", { params, signal }));
    found.push(...page.items);
    after = page.next ?? undefined;
  } while (after !== undefined && found.length < MAX_SESSIONS);
  return found;
}

export async function promptBlocks(id: string, turn: number) {
  const params = { path: { id, turn } };
  const prompt = await data(api.GET("/v1/sessions/{id}/turns/{turn}/prompt", { params }));
  return typeof prompt === "string" ? [{ type: "text" as const, text: prompt }] : prompt;
}

export async function promptText(id: string, turn: number): Promise<string> {
  const blocks = await promptBlocks(id, turn);
  return blocks.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}
