// What a page shows in place of something that it does not know.

import { CloudOff, LoaderCircle } from "lucide-react";
import type { ReactNode } from "react";
import { failureOf } from "../api/client";
import { useIsOffline } from "../state/connection";
import { Problem } from "./Problem";

/** Stands in for what has not been read: it is loading, Hostler is away, or the read has failed. */
export function Unknown({ error }: { error?: unknown }) {
  const isOffline = useIsOffline();
  if (error && !isOffline) return <Problem failure={failureOf(error)} />;
  return (
    <p className="unknown">
      {isOffline ? <CloudOff /> : <LoaderCircle className="spin" />}
      {isOffline ? "Not known until Hostler answers." : "Loading…"}
    </p>
  );
}

interface Props {
  /** Whether what would be listed here has been read. */
  isRead: boolean;
  error?: unknown;
  children: ReactNode;
}

/** Says that there is nothing only if that is known to be so now. */
export function Nothing({ isRead, error, children }: Props) {
  return useIsOffline() || !isRead || error ? <Unknown error={error} /> : children;
}
