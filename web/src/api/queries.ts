import { api, data, on } from "./client";
import type { Session } from "./types";
import { useQuery } from "./useQuery";

/** Changes when a session's turns or runs may have, and not with each word that streams in. */
export function versionOf(session: Session | undefined): string {
  if (!session) return "";
  const { status, queued, live, checkpointing, agent, archived_at, last_seq } = session;
  const end = status === "running" ? null : last_seq;
  return [status, queued, live, checkpointing, agent, archived_at, end].join();
}

export function useAgents() {
  return useQuery("agents", () => data(api.GET("/v1/agents")));
}

export function useDetail(id: string, version: string) {
  return useQuery(id, () => data(api.GET("/v1/sessions/{id}", on(id))), { version });
}

/** The files that a session has changed and not landed. */
export function useChangedFiles(session: Session) {
  const params = { path: { id: session.id }, query: { stat: true } };
  return useQuery(
    session.workspace.repos.length > 0 ? session.id : null,
    async () => (await data(api.GET("/v1/sessions/{id}/diff", { params }))).files,
    { version: versionOf(session) },
  ).value;
}

export function useProject(cwd: string | null) {
  const params = { query: { cwd: cwd ?? "" } };
  return useQuery(cwd, () => data(api.GET("/v1/project", { params })));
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
