import { X } from "lucide-react";
import type { Operation } from "../api/types";
import { capitalised } from "../lib/format";
import { useIsLasting } from "../lib/useIsLasting";
import { cancelOperation, titleOf, useOperations } from "../state/operations";
import { Message } from "../text/Message";
import { IconButton } from "../ui/Button";
import { Elapsed } from "../ui/bits";

/** Every operation in progress, those of sessions that do not exist yet included. */
export function Operations() {
  return (
    <section className="operations" aria-label="In progress">
      <h2>In progress</h2>
      <ul>
        {useOperations().map((operation) => (
          <Row key={operation.id} operation={operation} />
        ))}
      </ul>
    </section>
  );
}

function Row({ operation }: { operation: Operation }) {
  const { activity, cancelling, created_at } = operation;
  if (!useIsLasting(created_at)) return null;
  const title = titleOf(operation);
  return (
    <li>
      <div className="two-lines grow">
        <span className="clip">{capitalised(title)}</span>
        <Message className="reason" text={cancelling ? "cancelling" : (activity?.message ?? "")} />
      </div>
      <Elapsed since={created_at} />
      <IconButton
        icon={X}
        label={`Cancel the ${title}`}
        isBusy={cancelling}
        onClick={() => cancelOperation(operation)}
      />
    </li>
  );
}
