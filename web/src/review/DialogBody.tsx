import type { ComponentProps } from "react";
import { onModEnter } from "../lib/keys";

/**
 * The body of a dialog that merges, syncs or pushes. One letter opens such a dialog, so the focus
 * starts here and not on its button, which a stray Space or Enter would press. Ctrl Enter confirms.
 */
export function DialogBody({
  onConfirm,
  ...rest
}: ComponentProps<"div"> & { onConfirm(): unknown }) {
  return (
    // biome-ignore lint/a11y/noStaticElementInteractions: the dialog's button does the same
    <div
      {...rest}
      className="dialog-body"
      tabIndex={-1}
      data-focus
      onKeyDown={onModEnter(onConfirm)}
    />
  );
}
