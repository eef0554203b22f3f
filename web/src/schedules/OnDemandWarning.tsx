import { useQuery } from "@tanstack/react-query";
import { api, data } from "../api/client";
import { Warnings } from "../session/OperationStatus";

const WARNING =
  "schedules fire only while the daemon runs, and nothing starts this one again after a reboot. " +
  "To keep it up, run it as a service, such as with `hostler.service` under systemd";

export function OnDemandWarning() {
  const health = useQuery({
    queryKey: ["health"],
    queryFn: ({ signal }) => data(api.GET("/v1/health", { signal })),
  });
  return health.data?.on_demand ? <Warnings of={[WARNING]} /> : null;
}
