// The items of a page that J and K move among. Each has `data-stop`.

import { type RefObject, useEffect, useRef } from "react";

const allStops = () => [...document.querySelectorAll<HTMLElement>("[data-stop]")];

export const focusedStop = () => document.activeElement?.closest<HTMLElement>("[data-stop]");

/** The item that last had the focus, then those after it, then those before it, nearest first. */
let nearest: HTMLElement[] = [];

addEventListener("focusin", () => {
  const stop = focusedStop();
  if (!stop) return;
  const stops = allStops();
  const index = stops.indexOf(stop);
  nearest = [...stops.slice(index), ...stops.slice(0, index).reverse()];
});

/** Returns whether there was an item to go to. With none focused, it goes on where it left off. */
export function moveFocus(step: 1 | -1): boolean {
  const [stops, now] = [allStops(), focusedStop()];
  const resumed = nearest.find((stop) => stop.isConnected) ?? (step > 0 ? stops[0] : undefined);
  const next = now ? (stops[stops.indexOf(now) + step] ?? now) : resumed;
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
  return Boolean(next);
}

/**
 * Gives a list the focus when its focused item leaves. The next item does not get it, since a key
 * that is pressed twice would then answer that one unread.
 */
export function useKeepsFocus(): RefObject<HTMLElement | null> {
  const list = useRef<HTMLElement>(null);
  useEffect(() => {
    const hasLeft = nearest[0]?.isConnected === false;
    if (hasLeft && document.activeElement === document.body) {
      list.current?.focus({ preventScroll: true });
    }
  });
  return list;
}
