import { CircleCheck, MessageCircleQuestion, TriangleAlert, X } from "lucide-react";
import type { Operation, Session } from "../api/types";
import { capitalised, sentence } from "../lib/format";
import { navigate, sessionPath } from "../lib/router";
import { cancelOperation, nounOf } from "../state/operations";
import { Message } from "../text/Message";
import { Button } from "../ui/Button";
import { Elapsed } from "../ui/bits";
import { closeDialog } from "../ui/Dialog";
import { ConditionIcon } from "../ui/Status";

/** In a dialog: the step that its operation is at. The dialog would hide what the agent asks. */
export function CurrentStep({ session, running }: { session: Session; running?: Operation }) {
  if (!running) return null;
  if (session.status === "waiting") {
    const showChat = () => {
      closeDialog();
      navigate(sessionPath(session.id, "chat"));
    };
    return (
      <div className="callout is-warning" role="alert">
        <MessageCircleQuestion />
        <div className="callout-text">The agent waits for your answer.</div>
        <div className="actions">
          <Button onClick={showChat}>See what it asks</Button>
        </div>
      </div>
    );
  }
  const activity = session.activity ?? running.activity;
  if (!activity) return null;
  return (
    <div className="aside working">
      <ConditionIcon condition="running" />
      <Message text={capitalised(activity.message)} />
      <Elapsed since={activity.since} />
    </div>
  );
}

export function CancelButton({ operation }: { operation?: Operation }) {
  if (!operation) return null;
  return (
    <Button icon={X} isBusy={operation.cancelling} onClick={() => cancelOperation(operation)}>
      Cancel {nounOf(operation)}
    </Button>
  );
}

export function Warnings({ of }: { of?: string[] }) {
  return of?.map((warning) => (
    <div key={warning} className="callout is-warning">
      <TriangleAlert />
      <div className="callout-text">
        <Message text={sentence(warning)} />
      </div>
    </div>
  ));
}

export function Success({ text }: { text: string }) {
  return (
    <div className="callout is-good" role="status">
      <CircleCheck />
      <Message text={text} />
    </div>
  );
}
