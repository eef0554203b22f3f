import createClient from "openapi-fetch";
import type { paths } from "../../generated/api";
import { withControls } from "../lib/hints";
import { saved } from "../lib/saved";
import type { Failure } from "./types";

/** Not a cookie: cookies ignore ports, so agents' dev servers on this host would get one too. */
export const credential = saved<{ name: string; secret: string } | null>("credential", null);

export class ApiError extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}

export function failureOf(error: unknown): Failure {
  if (error instanceof ApiError) {
    const { hint } = error.failure;
    return { ...error.failure, hint: hint && withControls(hint) };
  }
  const message = error instanceof Error ? error.message : String(error);
  return { code: "internal", message, retryable: false };
}

const UNREACHABLE: Failure = {
  code: "daemon_unavailable",
  message: "Hostler cannot be reached",
  retryable: true,
};

let isInDoubt = false;

/** A connection was lost, so another program may have the daemon's port by now. */
export function doubtDaemon(): void {
  isInDoubt = true;
}

// A hidden tab holds no connection, and so may have missed its loss.
document.addEventListener("visibilitychange", doubtDaemon);

/** After a lost connection, throws until something answers as Hostler does. It sends no token. */
export async function confirmDaemon(): Promise<void> {
  if (!isInDoubt) return;
  const asking = fetch("/v1/health", { credentials: "omit", signal: AbortSignal.timeout(10_000) });
  const body = await asking.then((response) => response.json()).catch(() => null);
  if (body?.error?.code !== "unauthorized") throw new ApiError(UNREACHABLE);
  isInDoubt = false;
}

/** Sends a request with the token. It throws unless the answer is a success. */
export async function send(request: Request): Promise<Response> {
  await confirmDaemon();
  const secret = credential.get()?.secret;
  if (secret) request.headers.set("Authorization", `Bearer ${secret}`);
  const response = await fetch(request, { credentials: "omit" }).catch(() => {
    if (!request.signal.aborted) doubtDaemon();
    throw new ApiError(UNREACHABLE);
  });
  if (response.ok) return response;
  const body = (await response.json().catch(() => null)) as { error?: Failure } | null;
  // A used sign-in link is refused in the same way, and says nothing about the token.
  const isAboutToken = body?.error?.code === "unauthorized" && !request.url.endsWith("/sign-in");
  if (isAboutToken && credential.get()?.secret === secret) credential.set(null);
  throw new ApiError(body?.error ?? UNREACHABLE);
}

export const api = createClient<paths>({ baseUrl: location.origin, fetch: send });

export async function data<T>(call: Promise<{ data?: T }>): Promise<T> {
  return (await call).data as T;
}

/** The parameters of a route under `/v1/sessions/{id}`. */
export const on = (id: string) => ({ params: { path: { id } } });
