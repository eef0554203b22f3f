import { CircleAlert, X } from "lucide-react";
import { useEffect, useRef } from "react";
import { failureOf } from "../api/client";
import { sentence } from "../lib/format";
import { Store, useStore } from "../lib/store";
import { Message } from "../text/Message";
import { IconButton } from "./Button";

const MOST_SHOWN = 3;
const SHOWN_MS = 6000;

interface Toast {
  id: number;
  text: string;
  isError?: boolean;
  undo?: () => unknown;
}

const toasts = new Store<Toast[]>([]);
let lastId = 0;

const remove = (id: number) => toasts.update((all) => all.filter((one) => one.id !== id));

export function toast(text: string, more: Pick<Toast, "isError" | "undo"> = {}): void {
  const id = ++lastId;
  toasts.update((all) => [...all, { id, text, ...more }].slice(-MOST_SHOWN));
  setTimeout(() => remove(id), more.isError ? 2 * SHOWN_MS : SHOWN_MS);
}

/** Runs an action, and reports its failure. */
export async function attempt(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    const { message, hint } = failureOf(error);
    toast([message, hint ?? ""].map(sentence).join(" "), { isError: true });
  }
}

export function Toasts() {
  const shown = useStore(toasts);
  const layer = useRef<HTMLDivElement>(null);
  useEffect(() => {
    // Showing it anew puts it above a dialog that has opened since.
    if (shown.length === 0) return;
    layer.current?.hidePopover();
    layer.current?.showPopover();
  }, [shown]);
  return (
    <div ref={layer} className="toasts" popover="manual" aria-live="polite">
      {shown.map(({ id, text, isError, undo }) => (
        <div key={id} className="toast" role={isError ? "alert" : undefined}>
          {isError && <CircleAlert className="bad" />}
          <Message text={text} />
          {undo && (
            <button
              type="button"
              className="link"
              onClick={() => {
                remove(id);
                void attempt(undo);
              }}
            >
              Undo
            </button>
          )}
          <IconButton icon={X} label="Close message" onClick={() => remove(id)} />
        </div>
      ))}
    </div>
  );
}
