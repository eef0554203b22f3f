import { useEffect, useEffectEvent, useRef, useState } from "react";
import { useStore } from "../lib/store";
import { connections } from "../state/connection";
import { failureOf } from "./client";
import type { Failure } from "./types";

export interface Query<T> {
  value: T | undefined;
  error: Failure | undefined;
  reload: () => void;
}

interface Freshness {
  /** When this changes, the value is read again and the old one stays meanwhile. */
  version?: unknown;
  everyMs?: number;
}

/** Reads the value that `key` names, with one request at a time. A null key reads nothing. */
export function useQuery<T>(
  key: string | null,
  load: () => Promise<T>,
  { version, everyMs }: Freshness = {},
): Query<T> {
  const [result, setResult] = useState<{ key: string; value?: T; error?: Failure }>();
  const connection = useStore(connections);
  const reload = useRef(() => {});
  const loadNow = useEffectEvent(load);

  useEffect(() => {
    if (key === null) return;
    let [isCurrent, isLoading, isStale] = [true, false, false];
    reload.current = async () => {
      isStale = true;
      if (isLoading) return;
      isLoading = true;
      while (isStale && isCurrent) {
        isStale = false;
        const outcome = await loadNow().then(
          (value) => ({ value, error: undefined }),
          (error: unknown) => ({ error: failureOf(error) }),
        );
        if (isCurrent) setResult((old) => ({ ...(old?.key === key && old), key, ...outcome }));
      }
      isLoading = false;
    };
    return () => {
      isCurrent = false;
    };
  }, [key]);

  useEffect(() => void reload.current(), [key, version, connection]);

  useEffect(() => {
    if (!everyMs) return;
    const timer = setInterval(() => document.hidden || reload.current(), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);

  const own = result?.key === key ? result : undefined;
  return { value: own?.value, error: own?.error, reload: () => reload.current() };
}
