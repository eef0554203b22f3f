import { type LucideIcon, X } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { failureOf } from "../api/client";
import type { Failure } from "../api/types";
import { clearForm } from "../lib/forms";
import { Store, useStore } from "../lib/store";
import { Button, IconButton } from "./Button";
import { Problem } from "./Problem";
import { attempt } from "./Toasts";

const current = new Store<ReactNode>(null);

export const openDialog = (dialog: ReactNode) => current.set(dialog);
export const closeDialog = () => current.set(null);
export const DialogOutlet = () => useStore(current);

interface Props {
  title: string;
  /** A dialog with a class lays itself out, and gets no heading. */
  className?: string;
  isWide?: boolean;
  children: ReactNode;
}

export function Dialog({ title, className, isWide, children }: Props) {
  const element = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const dialog = element.current;
    dialog?.showModal();
    dialog?.querySelector<HTMLElement>("[data-focus]")?.focus();
    // Closing it, and not just removing it, gives the focus back.
    return () => dialog?.close();
  }, []);
  return (
    <dialog
      ref={element}
      className={className ?? (isWide ? "dialog wide" : "dialog")}
      aria-label={title}
      onCancel={closeDialog}
      onMouseDown={(event) => event.target === element.current && closeDialog()}
    >
      {!className && (
        <header>
          <h2>{title}</h2>
          <IconButton icon={X} label="Close" onClick={closeDialog} />
        </header>
      )}
      {children}
    </dialog>
  );
}

/** Runs one action at a time, and keeps its failure for showing in place. */
export function useSubmit() {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<Failure>();
  const submit = async (action: () => Promise<unknown>) => {
    if (isBusy) return;
    setBusy(true);
    setError(undefined);
    await action().catch((error: unknown) => setError(failureOf(error)));
    setBusy(false);
  };
  return { isBusy, error, submit, clearError: () => setError(undefined) };
}

interface FormProps extends Props {
  /** The name of its `useField` form, which is cleared by its action and by Cancel. */
  name?: string;
  action: string;
  icon: LucideIcon;
  isDangerous?: boolean;
  isIncomplete?: boolean;
  onSubmit: () => Promise<unknown>;
}

/** A dialog that closes once its action has succeeded. */
export function FormDialog({ title, children, onSubmit, ...form }: FormProps) {
  const { isBusy, error, submit } = useSubmit();
  const clear = () => void (form.name && clearForm(form.name));
  const cancel = () => {
    clear();
    closeDialog();
  };
  const act = async () => {
    const own = current.get();
    const acting = onSubmit().then(clear);
    await Promise.allSettled([acting]);
    // A slow action can outlast its dialog, and another may be open by then.
    return current.get() === own ? acting.then(closeDialog) : attempt(() => acting);
  };
  return (
    <Dialog title={title}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (!form.isIncomplete) void submit(act);
        }}
        onKeyDown={(event) => {
          if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) {
            event.currentTarget.requestSubmit();
          }
        }}
      >
        <div className="dialog-body">
          {children}
          {error && <Problem failure={error} />}
        </div>
        <footer>
          <Button look="quiet" onClick={cancel}>
            Cancel
          </Button>
          <Button
            type="submit"
            look={form.isDangerous ? "danger" : "primary"}
            icon={form.icon}
            isBusy={isBusy}
            disabled={form.isIncomplete}
          >
            {form.action}
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}
