import { useQuery } from "@tanstack/react-query";
import { api, data } from "../api/client";
import { refresh } from "../api/queryClient";
import type { Schedule } from "../api/types";

export function useSchedules() {
  return useQuery({
    queryKey: ["schedules"],
    queryFn: ({ signal }) => data(api.GET("/v1/schedules", { signal })),
    refetchOnMount: false,
  });
}

export const refreshSchedules = () => refresh(["schedules"]);

/** The schedules whose last firing failed with no session to show for it. */
export function useMisfired(): Schedule[] {
  const hasMisfired = ({ last }: Schedule) =>
    last?.status === "failed" && !last.session && !last.dismissed;
  return useSchedules().data?.filter(hasMisfired) ?? [];
}
