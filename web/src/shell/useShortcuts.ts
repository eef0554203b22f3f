import { useRef } from "react";
import { isTaken, useKeydown } from "../lib/keys";
import { offered } from "../state/commands";
import { attempt } from "../ui/Toasts";
import { openPalette } from "./Palette";

const CHORD_MS = 1500;

/** Moves the focus among the page's items, each of which has `data-stop`. */
function moveFocus(step: number): void {
  const stops = [...document.querySelectorAll<HTMLElement>("[data-stop]")];
  const now = stops.findIndex((stop) => stop.contains(document.activeElement));
  const next = stops[Math.max(0, Math.min(now + step, stops.length - 1))];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

/**
 * Presses the button with this `data-key` in the focused item, or else in the one with `data-keys`.
 * That one has to be on the screen, so that nothing is approved unseen.
 */
function press(key: string): boolean {
  const item =
    document.activeElement?.closest("[data-stop]") ?? document.querySelector("[data-keys=true]");
  const button = item?.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`);
  if (!button) return false;
  const { left, top, width, height } = button.getBoundingClientRect();
  if (button.contains(document.elementFromPoint(left + width / 2, top + height / 2)))
    button.click();
  else button.scrollIntoView({ block: "nearest" });
  return true;
}

export function useShortcuts(): void {
  const chordBegan = useRef(Number.NEGATIVE_INFINITY);
  useKeydown((event) => {
    if (event.key === "k" && (event.metaKey || event.ctrlKey)) {
      event.preventDefault();
      return openPalette();
    }
    if (isTaken(event)) return;
    const keys = event.timeStamp - chordBegan.current < CHORD_MS ? `g ${event.key}` : event.key;
    chordBegan.current = keys === "g" ? event.timeStamp : Number.NEGATIVE_INFINITY;
    if (keys === "j" || keys === "k") return moveFocus(keys === "j" ? 1 : -1);
    // A key that is held down must not answer the next approval too.
    if (event.repeat) return;
    if (press(keys)) return event.preventDefault();
    const command = Object.values(offered.get())
      .flat()
      .find((one) => one.keys === keys);
    if (!command) return;
    event.preventDefault();
    void attempt(command.run);
  });
}
