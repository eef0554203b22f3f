import { X } from "lucide-react";
import type { Session } from "../api/types";
import { forgetRequest, type RequestKind, useRequestState } from "../state/requests";
import { Message } from "../text/Message";
import { Button, IconButton } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { ConditionIcon } from "../ui/Status";
import { DescriptionDialog } from "./DescriptionDialog";
import { PullRequestDialog } from "./PullRequestDialog";
import { SyncDialog } from "./SyncDialog";

const DIALOGS = { sync: SyncDialog, describe: DescriptionDialog, pull_request: PullRequestDialog };

/** How a request ended. A description or a pull request that succeeded speaks for itself. */
export function RequestResult({ kind, session }: { kind: RequestKind; session: Session }) {
  const { ended } = useRequestState(kind, session);
  if (!ended || (kind !== "sync" && !ended.error)) return null;
  const Details = DIALOGS[kind];
  return (
    <div>
      <ConditionIcon condition={ended.error ? "failed" : "finished"} />
      <Message className="grow" text={ended.outcome} />
      <Button look="quiet" onClick={() => openDialog(<Details session={session} />)}>
        Details
      </Button>
      <IconButton
        icon={X}
        label="Dismiss the result"
        onClick={() => forgetRequest(kind, session.id)}
      />
    </div>
  );
}
