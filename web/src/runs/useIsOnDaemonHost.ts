import { useQuery } from "@tanstack/react-query";
import { api, data } from "../api/client";
import { isLoopback } from "../lib/loopback";

/**
 * Whether this browser reaches the daemon directly, on the daemon's machine, and so reaches its
 * services' ports too. A proxy or a tunnel shows as another host or another port.
 */
export function useIsOnDaemonHost(): boolean | undefined {
  return useQuery({
    queryKey: ["health"],
    queryFn: ({ signal }) => data(api.GET("/v1/health", { signal })),
    select: ({ url }) => isLoopback && location.port === new URL(url).port,
  }).data;
}
