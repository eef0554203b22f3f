import { useEffect, useState } from "react";

const NOTABLE_MS = 1000;

/**
 * Whether what began at `since` has gone on for long enough to be shown. Each turn has two brief
 * checkpoints, which would otherwise make the page jump. It stays true until `since` is gone.
 */
export function useIsLasting(since: string | undefined): boolean {
  const [isLasting, setLasting] = useState(false);
  useEffect(() => {
    if (since === undefined) return setLasting(false);
    // The daemon's clock may be ahead of this one.
    const left = Math.min(NOTABLE_MS, Date.parse(since) + NOTABLE_MS - Date.now());
    const timer = setTimeout(() => setLasting(true), left);
    return () => clearTimeout(timer);
  }, [since]);
  return isLasting && since !== undefined;
}
