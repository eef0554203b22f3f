import { useQuery } from "@tanstack/react-query";
import { api, data } from "../api/client";
import { refresh } from "../api/queryClient";
import type { Schedule } from "../api/types";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";

const MOST_DISMISSED = 200;

export function useSchedules() {
  return useQuery({
    queryKey: ["schedules"],
    queryFn: ({ signal }) => data(api.GET("/v1/schedules", { signal })),
    refetchOnMount: false,
  });
}

export const refreshSchedules = () => refresh(["schedules"]);

const dismissed = saved<string[]>("dismissed-firings", []);

const firingOf = ({ name, last }: Schedule) => `${name} ${last?.at}`;

export function dismissFiring(schedule: Schedule): void {
  dismissed.update((all) => [...all, firingOf(schedule)].slice(-MOST_DISMISSED));
}

/** The schedules whose last firing failed with no session to show for it. */
export function useMisfired(): Schedule[] {
  const hidden = useStore(dismissed);
  const hasMisfired = ({ last }: Schedule) => last?.status === "failed" && !last.session;
  const all = useSchedules().data ?? [];
  return all.filter((one) => hasMisfired(one) && !hidden.includes(firingOf(one)));
}
