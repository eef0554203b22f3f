import { useQuery } from "@tanstack/react-query";
import { listSessions } from "../api/queries";
import { useRefreshOnChange } from "../api/queryClient";
import { useStore } from "../lib/store";
import { sessions } from "./sessions";

export const useArchived = (isNeeded = true) => useShelf("archived", isNeeded);
export const useRemoved = () => useShelf("removed", true);

function useShelf(shelf: "archived" | "removed", isNeeded: boolean) {
  const queryKey = ["archive", shelf];
  // Archiving, removing or restoring a session changes how many are listed.
  useRefreshOnChange(queryKey, useStore(sessions)?.length);
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => listSessions({ shelf }, signal),
    enabled: isNeeded,
  });
}
