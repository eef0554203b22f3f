import type { Session } from "../api/types";

/** A shell or a terminal program would run a request in words as commands. */
export const canBeAsked = ({ agent, runtime }: Session) => agent !== "shell" && runtime !== "pty";
