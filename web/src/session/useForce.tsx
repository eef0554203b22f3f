import { useState } from "react";
import { failureOf } from "../api/client";
import { Checkbox } from "../ui/bits";

/** A checkbox that overrides a refusal to drop unmerged work. Only that refusal shows it. */
export function useForce(label: string) {
  const [wasRefused, setRefused] = useState(false);
  const [isForced, setForced] = useState(false);
  const run = async (action: (isForced: boolean) => Promise<unknown>) => {
    try {
      await action(isForced);
    } catch (error) {
      if (failureOf(error).code === "unmerged_work") setRefused(true);
      throw error;
    }
  };
  const checkbox = wasRefused && <Checkbox label={label} value={isForced} onChange={setForced} />;
  return { run, checkbox };
}
