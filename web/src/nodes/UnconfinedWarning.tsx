import { ShieldOff } from "lucide-react";
import type { ApprovalPolicy } from "../api/types";
import { sentence } from "../lib/format";
import { Warnings } from "../session/OperationStatus";
import { SANDBOX } from "../state/nodes";

const UNCONFINED =
  "with every request approved and no sandbox, the agent can do unattended whatever its user can";

/** For a goal or a schedule that is about to be started. */
export function UnconfinedWarning(props: { approve?: ApprovalPolicy; node?: string }) {
  return props.approve === "all" && props.node !== SANDBOX ? <Warnings of={[UNCONFINED]} /> : null;
}

/** For one that has been. */
export function UnconfinedTag() {
  return (
    <span className="tag is-approval" title={sentence(UNCONFINED)}>
      <ShieldOff /> No sandbox
    </span>
  );
}
