import { CircleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Failure } from "../api/types";
import { revealed, sentence } from "../lib/format";
import { withControls } from "../lib/hints";
import { Message } from "../text/Message";
import { Output } from "../text/Output";

/** Advice that an action replaces, or that has no action because it cannot be followed. */
const NAMES_AN_OVERRIDE = /--(allow|fix)\b/;

interface Props {
  failure: Failure;
  /** The output of the script that failed is on the page already. */
  hidesOutput?: boolean;
  /** So are the files. */
  hidesFiles?: boolean;
  /** What one of the actions does, if its name does not say all. */
  note?: string;
  /** Actions. */
  children?: ReactNode;
}

/** Why work was not merged, synced or pushed: the cause, every file, the advice and the way on. */
export function Refusal({ failure, hidesOutput, hidesFiles, note, children }: Props) {
  const [first = "", ...output] = failure.message.split("\n");
  const files = hidesFiles ? [] : (failure.files ?? []);
  // The message ends with the first few of the files.
  const cause = files.length > 0 ? (first.split(`: ${files[0]}`)[0] ?? first) : first;
  const clauses = failure.hint?.split("; ") ?? [];
  const hint = withControls(clauses.filter((clause) => !NAMES_AN_OVERRIDE.test(clause)).join("; "));
  return (
    <div className="callout is-bad refusal" role="alert">
      <CircleAlert />
      <div className="callout-text">
        <Message text={sentence(cause)} />
        {!hidesOutput && output.length > 0 && (
          <Output text={output.join("\n").trim()} label="Details" />
        )}
        {files.length > 0 && <Output text={files.map(revealed).join("\n")} label="Files" />}
        {hint && <Message className="muted" text={sentence(hint)} />}
        {note && <Message className="muted" text={note} />}
      </div>
      {children && <div className="actions">{children}</div>}
    </div>
  );
}
