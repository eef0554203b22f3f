import { Store } from "../lib/store";

export const link = new Store<"connecting" | "live" | "lost">("connecting");

/** Counts reconnections. What was read before one may be out of date. */
export const connections = new Store(0);

export const isVisible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => isVisible.set(!document.hidden));
