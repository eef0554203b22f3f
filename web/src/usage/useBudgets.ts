import { useQuery } from "@tanstack/react-query";
import { api, data, on } from "../api/client";
import { useRefreshOnChange } from "../api/queryClient";
import type { Session } from "../api/types";
import { stageOf } from "../state/stage";

/** Children and reviewers use a budget too, with no change to the session that has it. */
const POLL_WHILE_RUNNING_MS = 5000;

/** The budgets that a session is under: its own, its ancestors' and today's. */
export function useBudgets(session: Session) {
  const { id, budget, usage, status, goal } = session;
  const queryKey = ["usage", "budgets", id];
  const version = [budget, usage?.total_tokens, usage?.cost, status, goal?.status];
  useRefreshOnChange(queryKey, JSON.stringify(version));
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/budget", { ...on(id), signal })),
    refetchInterval: stageOf(session) === "running" && POLL_WHILE_RUNNING_MS,
  });
}
