import type { Strategy } from "../api/types";
import { saved } from "../lib/saved";

export const STRATEGIES: { id: Strategy; name: string }[] = [
  { id: "squash", name: "Squash" },
  { id: "rebase", name: "Rebase" },
  { id: "merge", name: "Merge commit" },
];

export const preferredStrategy = saved<Strategy>("strategy", "squash");
