import { useQuery } from "@tanstack/react-query";
import { api, data } from "../api/client";
import type { AgentInfo, NodeInfo, Session } from "../api/types";

/** The daemon's own machine. */
export const LOCAL = "local";

/** The node that confines each workspace. */
export const SANDBOX = "sandbox";

export const nodeOf = ({ node }: Session) => node ?? LOCAL;

export const isUnreachable = ({ activity }: Session) => activity?.kind === "node_unreachable";

/** One that has left the configuration is listed for as long as sessions name it. */
export const isConfigured = ({ kind }: NodeInfo) => kind !== "unknown";

/** The daemon knows only what is installed on its own machine, which a sandbox shares. */
export const mayRunOn = (node: string | undefined, { state }: AgentInfo) =>
  state === "ready" || ![LOCAL, SANDBOX].includes(node ?? LOCAL);

/** No stream tells of a change to the configuration, so each new reader asks again by default. */
export function useNodes({ refetchOnMount = true } = {}) {
  return useQuery({
    queryKey: ["nodes"],
    queryFn: ({ signal }) => data(api.GET("/v1/nodes", { signal })),
    refetchOnMount,
  });
}

export const useHasNodes = () => (useNodes({ refetchOnMount: false }).data?.length ?? 0) > 1;
