import { type ComponentProps, useRef } from "react";
import { onModEnter } from "../lib/keys";

type Props = ComponentProps<"div"> & { onConfirm(): unknown };

/**
 * The body of a dialog that merges, syncs or pushes. One letter opens such a dialog, so the focus
 * starts here and not on its button, which a stray Space or Enter would press. Ctrl Enter confirms.
 */
export function DialogBody({ onConfirm, children, ...rest }: Props) {
  const start = useRef<HTMLSpanElement>(null);
  const confirm = () => {
    // A field that is about to be disabled would drop the focus out of the dialog.
    start.current?.focus();
    onConfirm();
  };
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the dialog's button does the same
    <div {...rest} className="dialog-body" onKeyDown={onModEnter(confirm)}>
      <span ref={start} className="dialog-start" tabIndex={-1} data-focus />
      {children}
    </div>
  );
}
