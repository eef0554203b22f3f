import type { UseQueryResult } from "@tanstack/react-query";
import { useIsOffline } from "../state/connection";

/** The answer of a polled query, unless the last poll failed or the daemon is out of reach. */
export function useCurrent<T>({ data, error }: UseQueryResult<T>): T | undefined {
  return useIsOffline() || error ? undefined : data;
}
