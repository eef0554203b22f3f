import { queryOptions, useQuery } from "@tanstack/react-query";
import { listSessions } from "../api/queries";
import { refresh } from "../api/queryClient";

const POLL_EVERY_MS = 60_000;
const MIN_GAP_MS = 1000;

/** The files that each session has changed along with another, by session id. */
const overlapsQuery = queryOptions({
  queryKey: ["overlaps"],
  // The stream of changes has no overlaps. Finding them runs git in every worktree, so requests are
  // spaced out, and a component that mounts makes none.
  queryFn: async ({ client, queryKey, signal }) => {
    const { dataUpdatedAt = 0, errorUpdatedAt = 0 } = client.getQueryState(queryKey) ?? {};
    const sinceLast = Date.now() - Math.max(dataUpdatedAt, errorUpdatedAt);
    if (sinceLast < MIN_GAP_MS) await new Promise((resolve) => setTimeout(resolve, MIN_GAP_MS));
    const reviewed = await listSessions({ review: true }, signal);
    return Object.fromEntries(reviewed.map(({ id, overlaps }) => [id, overlaps]));
  },
  initialData: {},
  initialDataUpdatedAt: 0,
  refetchOnMount: false,
});

export function useOverlaps(id: string) {
  return useQuery({ ...overlapsQuery, select: (all) => all[id] }).data ?? [];
}

/** Keeps the overlaps cached from page to page, and polls for changes made outside Hostler. */
export function useOverlapPolling(): void {
  useQuery({ ...overlapsQuery, refetchInterval: POLL_EVERY_MS, notifyOnChangeProps: [] });
}

export function refreshOverlaps(): void {
  refresh(overlapsQuery.queryKey);
}
