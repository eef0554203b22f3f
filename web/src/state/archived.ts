import { useQuery } from "@tanstack/react-query";
import { listSessions } from "../api/queries";
import { useRefreshOnChange } from "../api/queryClient";
import { useStore } from "../lib/store";
import { sessions } from "./sessions";

export function useArchived(isNeeded = true) {
  const queryKey = ["archive"];
  // Archiving or restoring a session changes how many are listed.
  useRefreshOnChange(queryKey, useStore(sessions)?.length);
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => listSessions({ shelf: "archived" }, signal),
    enabled: isNeeded,
  });
}
