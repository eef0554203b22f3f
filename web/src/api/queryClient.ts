import { QueryCache, QueryClient, type QueryKey } from "@tanstack/react-query";
import { useEffect, useEffectEvent, useRef } from "react";

export const queryClient = new QueryClient({
  queryCache: new QueryCache({
    onError: (error, { queryHash }) => console.warn(`The query ${queryHash} failed:`, error),
  }),
  defaultOptions: {
    queries: {
      // The daemon is usually on this machine, and answers while the browser is offline.
      networkMode: "always",
      // The stream of changes says when to refetch, after a lost connection too.
      retry: false,
      refetchOnWindowFocus: false,
      // Nothing refreshes a query that no component shows, and a sign-in link works only once.
      gcTime: 0,
    },
  },
});

/**
 * Refetches the queries whose keys start with `queryKey`, by default all of them.
 *
 * A request in flight may predate the change, so one more follows it. `invalidateQueries` would
 * lose the change during a first load, and restart a slow request for as long as changes come.
 */
export function refresh(queryKey: QueryKey = []): void {
  for (const query of queryClient.getQueryCache().findAll({ queryKey })) {
    const filters = { queryKey: query.queryKey, exact: true };
    const refetch = () => queryClient.invalidateQueries(filters, { cancelRefetch: false });
    void Promise.allSettled([query.promise]).then(refetch);
  }
}

/** Refetches a query each time `version` changes. The old data stays on the page meanwhile. */
export function useRefreshOnChange(queryKey: QueryKey, version: unknown): void {
  const lastVersion = useRef(version);
  const onChange = useEffectEvent(() => refresh(queryKey));
  useEffect(() => {
    if (version !== lastVersion.current) onChange();
    lastVersion.current = version;
  }, [version]);
}
