import { CircleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Failure } from "../api/types";
import { sentence } from "../lib/format";
import { withControls } from "../lib/hints";
import { Message } from "../text/Message";
import { Output } from "../text/Output";

interface Props {
  failure: Pick<Failure, "message" | "hint" | "files">;
  /** Actions. They stand in for the hint. */
  children?: ReactNode;
  /** For a hint that says more than the actions do. */
  keepsHint?: boolean;
}

export function Problem({ failure, children, keepsHint }: Props) {
  const [first = "", ...more] = failure.message.split("\n");
  const details = more.join("\n").trim() || failure.files?.join("\n");
  const hint = (keepsHint || !children) && withControls(failure.hint ?? "");
  return (
    <div className="callout is-bad" role="alert">
      <CircleAlert />
      <div className="callout-text">
        <Message text={sentence(first)} />
        {details && <Output text={details} label="Details" />}
        {hint && <Message className="muted" text={sentence(hint)} />}
      </div>
      {children && <div className="actions">{children}</div>}
    </div>
  );
}
