import type { Sides } from "../text/patch";

const EXECUTABLE = "100755";
const KINDS: Record<string, string> = { "120000": "link", "160000": "submodule" };

const kindOf = (mode: string) => KINDS[mode] ?? "file";

/** What has become of a file, where its lines alone would not tell. */
export function labelOf({ old: before, new: after }: Sides): string | undefined {
  if (!before && !after) return undefined;
  if (!after) return before && before in KINDS ? `Deleted ${kindOf(before)}` : "Deleted";
  if (!before) {
    if (after === EXECUTABLE) return "Added, executable";
    return after in KINDS ? `Added ${kindOf(after)}` : "Added";
  }
  if (kindOf(before) !== kindOf(after)) return `Was a ${kindOf(before)}, now a ${kindOf(after)}`;
  if (before !== after) return after === EXECUTABLE ? "Made executable" : "No longer executable";
  return after in KINDS ? `Changed ${kindOf(after)}` : undefined;
}
