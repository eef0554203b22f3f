import { useEffect, useEffectEvent } from "react";

export const MOD = /Mac|iPhone|iPad/.test(navigator.userAgent) ? "⌘" : "Ctrl";
export const hasKeyboard = () => matchMedia("(hover: hover)").matches;

/** Whether a key is meant for a field, a dialog or a menu, and so is no shortcut. */
export function isTaken(event: KeyboardEvent): boolean {
  const fields = "input, textarea, select, dialog, [role=menu]";
  const isInField = event.target instanceof Element && event.target.closest(fields) !== null;
  return isInField || event.defaultPrevented || event.metaKey || event.ctrlKey || event.altKey;
}

export function useKeydown(handle: (event: KeyboardEvent) => void): void {
  const listener = useEffectEvent(handle);
  useEffect(() => {
    const relay = (event: KeyboardEvent) => listener(event);
    addEventListener("keydown", relay);
    return () => removeEventListener("keydown", relay);
  }, []);
}

/** Where an arrow key moves in a list that wraps around; null for any other key. */
export function arrowStep(key: string, index: number, length: number): number | null {
  if (length === 0) return null;
  if (key === "ArrowDown") return (index + 1) % length;
  return key === "ArrowUp" ? (Math.max(index, 0) - 1 + length) % length : null;
}

/** A handler that submits on Ctrl Enter or ⌘ Enter. */
export function onModEnter(submit: () => unknown) {
  return ({ key, metaKey, ctrlKey }: Pick<KeyboardEvent, "key" | "metaKey" | "ctrlKey">) => {
    if (key === "Enter" && (metaKey || ctrlKey)) submit();
  };
}
