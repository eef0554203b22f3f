import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { failureOf } from "../api/client";
import { useStore } from "../lib/store";
import { connection } from "../state/connection";
import { Problem } from "../ui/Problem";

/** The answer of a polled query, unless the last poll failed or the daemon is out of reach. */
export function useCurrent<T>({ data, error }: UseQueryResult<T>): T | undefined {
  return useStore(connection) === "lost" || error ? undefined : data;
}

export function Note({ children }: { children: ReactNode }) {
  return (
    <div className="card list">
      <p className="muted">{children}</p>
    </div>
  );
}

/** Stands in for what is not known, and says why it is not. */
export function NotKnown({ error }: { error: Error | null }) {
  const failure = error && failureOf(error);
  if (useStore(connection) === "lost" || failure?.code === "daemon_unavailable") {
    return <Note>Not known while Hostler cannot be reached.</Note>;
  }
  return failure ? <Problem failure={failure} /> : <Note>Loading…</Note>;
}
