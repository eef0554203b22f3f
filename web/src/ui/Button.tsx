import { Check, Copy, LoaderCircle, type LucideIcon } from "lucide-react";
import { type ComponentProps, type MouseEvent, useState } from "react";
import { attempt } from "./Toasts";

interface Props extends Omit<ComponentProps<"button">, "onClick"> {
  icon?: LucideIcon;
  look?: "primary" | "quiet" | "danger";
  isBusy?: boolean;
  /** While its promise is open the button is busy, and a failure is reported. */
  onClick?: (event: MouseEvent<HTMLButtonElement>) => unknown;
}

export function Button({ icon: Icon, look, isBusy, onClick, children, className, ...rest }: Props) {
  const [isPending, setPending] = useState(false);
  const busy = isBusy || isPending;
  const click = (event: MouseEvent<HTMLButtonElement>) => {
    if (busy) return event.preventDefault();
    void attempt(async () => {
      const outcome = onClick?.(event);
      if (!(outcome instanceof Promise)) return;
      setPending(true);
      await outcome.finally(() => setPending(false));
    });
  };
  const classes = ["button", look, className].filter(Boolean).join(" ");
  return (
    <button type="button" {...rest} className={classes} aria-busy={busy} onClick={click}>
      {Icon && (busy ? <LoaderCircle className="spin" /> : <Icon />)}
      {children}
    </button>
  );
}

export function IconButton({ label, className = "", ...rest }: Props & { label: string }) {
  return (
    <Button
      look="quiet"
      {...rest}
      className={`icon ${className}`}
      aria-label={label}
      title={label}
    />
  );
}

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }) {
  const [isCopied, setCopied] = useState(false);
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(() => setCopied(false), 1500);
  };
  if (!navigator.clipboard) return null;
  return (
    <IconButton className="copy" icon={isCopied ? Check : Copy} label={label} onClick={copy} />
  );
}
