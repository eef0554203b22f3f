import { useEffect, useRef } from "react";
import { flushSync } from "react-dom";
import { typeIntoComposer } from "../composer/focus";
import { isTaken, useKeydown } from "../lib/keys";
import { offered } from "../state/commands";
import { closeDialog } from "../ui/Dialog";
import { attempt } from "../ui/Toasts";
import { openPalette } from "./Palette";
import { focusedStop, moveFocus } from "./stops";

const CHORD_MS = 1500;
/** After a letter that is no shortcut, letters are text until a pause this long. */
const TYPING_MS = 1000;

/** The previous key, and what it was taken for. */
interface Stroke {
  key: string;
  at: number;
  was: "chord" | "shortcut" | "text";
}

/**
 * Presses the button with this `data-key` in the focused item. The button has to be on the screen,
 * so that nothing is approved unseen.
 */
function press(key: string): boolean {
  const button = focusedStop()?.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`);
  if (!button) return false;
  const { left, top, width, height } = button.getBoundingClientRect();
  if (button.contains(document.elementFromPoint(left + width / 2, top + height / 2)))
    button.click();
  else button.scrollIntoView({ block: "nearest" });
  return true;
}

/** Returns whether these keys are a shortcut here. */
function runShortcut(keys: string): boolean {
  if (keys === "j" || keys === "k") return moveFocus(keys === "j" ? 1 : -1);
  if (press(keys)) return true;
  const command = Object.values(offered.get())
    .flat()
    .find((one) => one.keys === keys);
  if (command) void attempt(command.run);
  return Boolean(command);
}

/** Text that is typed outside a field goes to the composer, or else at least answers nothing. */
function takeAsText(text: string): void {
  if (typeIntoComposer(text)) return;
  if (focusedStop()?.querySelector("[data-key]")) document.querySelector("main")?.focus();
}

const isOutsideDialogFields = ({ target }: KeyboardEvent) =>
  target instanceof Element && target.matches("dialog, dialog :not(input, textarea, select)");

export function useShortcuts(): void {
  const previous = useRef<Stroke>(null);
  useEffect(() => {
    const forget = () => {
      previous.current = null;
    };
    addEventListener("pointerdown", forget);
    return () => removeEventListener("pointerdown", forget);
  }, []);
  useKeydown((event) => {
    const { key, timeStamp: at } = event;
    if (key === "Shift") return;
    const last = previous.current;
    previous.current = null;
    if (key === "k" && (event.metaKey || event.ctrlKey)) {
      event.preventDefault();
      return openPalette();
    }
    if (key.length > 1 || event.metaKey || event.ctrlKey || event.altKey) return;
    const take = (was: Stroke["was"], text?: string) => {
      event.preventDefault();
      previous.current = { key, at, was };
      if (text) takeAsText(text);
    };
    // "make it" begins with the key that opens Merge, and the rest is not meant for that dialog.
    if (last?.was === "shortcut" && isOutsideDialogFields(event)) {
      if (event.repeat) return take("shortcut");
      flushSync(closeDialog);
      return take("text", last.key + key);
    }
    if (isTaken(event)) return;
    if (last?.was === "text" && at - last.at < TYPING_MS) return take("text", key);
    // A key that is held down must not answer the next approval too.
    if (key === " " || (event.repeat && key !== "j" && key !== "k")) return;
    const begun = last?.was === "chord" ? last.key : "";
    const isChord = last?.was === "chord" && at - last.at < CHORD_MS;
    if (!isChord && key === "g") take("chord");
    else if (runShortcut(isChord ? `${begun} ${key}` : key)) take("shortcut");
    else take("text", begun + key);
  });
}
