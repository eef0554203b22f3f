import { Server, ServerOff, ShieldCheck } from "lucide-react";
import type { Session } from "../api/types";
import { isUnreachable, LOCAL, nodeOf } from "../state/nodes";

/** Where a session works, unless that is the daemon's machine. */
export function NodeTag({ session }: { session: Session }) {
  const node = nodeOf(session);
  if (node === LOCAL) return null;
  const [Icon, tone, label] = isUnreachable(session)
    ? [ServerOff, "is-approval", "On unreachable node"]
    : session.sandbox
      ? [ShieldCheck, "", "Confined in a"]
      : [Server, "", "On node"];
  return (
    <span className={`tag node-tag ${tone}`} title={`${label} ${node}`}>
      <Icon role="img" aria-label={label} />
      <span className="clip">{node}</span>
    </span>
  );
}
