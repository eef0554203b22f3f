import { Store, useStore } from "../lib/store";

/** The state of the stream of changes. */
export const connection = new Store<"connecting" | "live" | "lost">("connecting");

export const useIsOffline = () => useStore(connection) === "lost";

export const isVisible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));
