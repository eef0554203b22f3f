import { X } from "lucide-react";
import type { Session } from "../api/types";
import { capitalised } from "../lib/format";
import { useIsLasting } from "../lib/useIsLasting";
import { GiveUpButton } from "../nodes/MoveDialogs";
import { RequestResult } from "../remotes/RequestResult";
import { MergeDialog } from "../review/MergeDialog";
import { forgetMerge, outcomeOf, useMerge } from "../state/merges";
import { isUnreachable, LOCAL, nodeOf } from "../state/nodes";
import { isAbout, useOperations } from "../state/operations";
import { REQUEST_KINDS } from "../state/requests";
import { Message } from "../text/Message";
import { Button, IconButton } from "../ui/Button";
import { Elapsed } from "../ui/bits";
import { openDialog } from "../ui/Dialog";
import { ConditionIcon, StatusIcon } from "../ui/Status";
import { CancelButton } from "./OperationStatus";

/** Above every view of a session: what Hostler does for it or why it waits, and the results. */
export function Progress({ session }: { session: Session }) {
  const { id, activity } = session;
  const { result, isRunning } = useMerge(session);
  // Not `activity.operation`, which can be another session's operation that this one waits for.
  const own = useOperations().filter((operation) => isAbout(operation, id));
  const operation = own.find((one) => one.id === activity?.operation) ?? own[0];
  const isShown = useIsLasting(activity?.since);
  const isAway = isUnreachable(session) && nodeOf(session) !== LOCAL;
  const details = (
    <Button look="quiet" onClick={() => openDialog(<MergeDialog session={session} />)}>
      Details
    </Button>
  );
  return (
    <section
      className="progress"
      aria-label="Progress"
      data-shows-merge={id}
      data-shows-requests={id}
    >
      {activity && isShown && (
        <div className={isAway ? "is-away" : undefined}>
          <StatusIcon session={session} />
          <Message text={capitalised(activity.message)} />
          <Elapsed since={activity.since} />
          <span className="grow" />
          {isRunning && details}
          {isAway && <GiveUpButton node={nodeOf(session)} session={session} />}
          <CancelButton operation={operation} />
        </div>
      )}
      {result && (
        <div>
          <ConditionIcon condition={result.error ? "failed" : "finished"} />
          <Message className="grow" text={outcomeOf(result)} />
          {details}
          <IconButton icon={X} label="Dismiss the result" onClick={() => forgetMerge(id)} />
        </div>
      )}
      {REQUEST_KINDS.map((kind) => (
        <RequestResult key={kind} kind={kind} session={session} />
      ))}
    </section>
  );
}
