import { useMemo, useState } from "react";
import type { Approval, Session } from "../api/types";
import { revealed } from "../lib/format";
import { useField } from "../lib/forms";
import { iconOf, ToolBody, titleOf, withNothingHidden } from "../transcript/ToolCall";
import { Button } from "../ui/Button";
import { Keys } from "../ui/bits";
import { Clipped } from "../ui/Clipped";
import { answer } from "./actions";
import { Denial } from "./Denial";

const ORDER = ["allow_once", "allow_always", "reject_once", "reject_always", "other"];
const KEYS: Record<string, string> = { allow_once: "a", reject_once: "d" };

export function ApprovalCard({ session, approval }: { session: Session; approval: Approval }) {
  const [isAnswered, setAnswered] = useState(false);
  const [isExplaining, setExplaining] = useState(false);
  const form = `denial.${session.id}`;
  const [reason, setReason] = useField<string | undefined>(form, approval.id, undefined);
  const tool = useMemo(() => withNothingHidden(approval.tool), [approval.tool]);
  const [Icon, root] = [iconOf(tool), session.workspace.path];
  const options = approval.options.toSorted(
    (a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind),
  );
  const choose = async (option: string, why?: string) => {
    await answer(session.id, approval.id, option, why);
    setReason(undefined);
    setAnswered(true);
    setExplaining(false);
  };
  return (
    <div className="approval">
      <div className="approval-title">
        <Icon />
        <span>{revealed(titleOf(tool, root))}</span>
      </div>
      <Clipped label="Show the whole request" shortcut="a">
        <ToolBody tool={tool} root={root} />
      </Clipped>
      {isExplaining ? (
        <Denial
          reason={reason ?? ""}
          onChange={setReason}
          onDeny={(why) => choose("reject_once", why)}
          onClose={() => setExplaining(false)}
        />
      ) : (
        <div className="actions">
          {options.map(({ id, name, kind }, index) => {
            const key = options[index - 1]?.kind === kind ? undefined : KEYS[kind];
            return (
              <Button
                key={id}
                look={key === "a" ? "primary" : undefined}
                data-key={key}
                disabled={isAnswered}
                onClick={() => choose(id)}
              >
                <span>{revealed(name)}</span>
                {key && <Keys keys={key} />}
              </Button>
            );
          })}
          {options.some(({ kind }) => kind === "reject_once") && (
            <Button look="quiet" disabled={isAnswered} onClick={() => setExplaining(true)}>
              {reason ? "Finish the reason…" : "Deny with a reason…"}
            </Button>
          )}
        </div>
      )}
    </div>
  );
}
