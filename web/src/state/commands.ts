import type { LucideIcon } from "lucide-react";
import { useEffect } from "react";
import { Store } from "../lib/store";

/** Something that the palette lists, a menu may show and keys may run. */
export interface Command {
  label: string;
  icon: LucideIcon;
  run: () => unknown;
  /** One key, or two in turn, such as `g b`. */
  keys?: string;
  /** It ends or publishes work with no dialog, so the palette puts it first only by its whole name. */
  actsAtOnce?: boolean;
  /** It is seldom needed, so the palette has it and a menu does not. */
  isRare?: boolean;
  isDangerous?: boolean;
  startsGroup?: boolean;
}

export const offered = new Store({ session: [] as Command[], app: [] as Command[] });

/** Offers commands for as long as the component is on the page. */
export function useCommands(group: "session" | "app", commands: Command[]): void {
  useEffect(() => offered.update((all) => ({ ...all, [group]: commands })));
  useEffect(() => () => offered.update((all) => ({ ...all, [group]: [] })), [group]);
}
