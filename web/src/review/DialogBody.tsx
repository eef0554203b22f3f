import { type ComponentProps, useEffect, useEffectEvent, useRef } from "react";

type Props = ComponentProps<"div"> & { onConfirm(): unknown };

/**
 * The body of a dialog that merges, syncs or pushes. One letter opens such a dialog, so the focus
 * starts on the dialog itself: a stray Space or Enter would press a button. Ctrl Enter confirms.
 */
export function DialogBody({ onConfirm, ...rest }: Props) {
  const body = useRef<HTMLDivElement>(null);
  const confirm = useEffectEvent(onConfirm);
  useEffect(() => {
    const dialog = body.current?.closest("dialog");
    if (!dialog) return;
    dialog.tabIndex = -1;
    dialog.focus();
    const onKeyDown = (event: KeyboardEvent) => {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
      event.preventDefault();
      // A field that is about to be disabled would drop the focus out of the dialog.
      dialog.focus();
      confirm();
    };
    dialog.addEventListener("keydown", onKeyDown);
    return () => dialog.removeEventListener("keydown", onKeyDown);
  }, []);
  return <div {...rest} ref={body} className="dialog-body" />;
}
