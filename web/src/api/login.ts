import { ApiError } from "./client";
import { readEvents } from "./stream";
import type { LoginStep } from "./types";

export type LoginPage = Extract<LoginStep, { step: "open" }>;

interface Options {
  /** With none, the agent is only asked how it can be logged in. */
  method?: string;
  /** Aborting it gives the login up. */
  signal: AbortSignal;
  onPage?: (page: LoginPage) => void;
}

/** Runs a login to its end, and returns whether the agent still needs one and what it offers. */
export async function logIn(agent: string, { method, signal, onPage }: Options) {
  const url = `/v1/agents/${encodeURIComponent(agent)}/login`;
  for await (const steps of readEvents<LoginStep>(url, signal, { method })) {
    for (const step of steps) {
      if (step.step === "done") return step;
      if (step.step === "failed") throw new ApiError(step.error);
      onPage?.(step);
    }
  }
  throw new Error("the connection was lost before the login ended");
}
