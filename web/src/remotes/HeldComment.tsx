import { Check, MessageSquareWarning } from "lucide-react";
import type { Comment, Session } from "../api/types";
import { revealed } from "../lib/format";
import { settleComments } from "../session/actions";
import { Button } from "../ui/Button";
import { Keys } from "../ui/bits";
import { ForgeText } from "./ForgeText";

/** A comment that reaches the agent only if a person accepts it. */
export function HeldComment({ session, comment }: { session: Session; comment: Comment }) {
  const { id, author, path, line, text } = comment;
  const settle = (how: "accept" | "dismiss") => () => settleComments(session.id, { [how]: [id] });
  return (
    <div className="held-comment">
      <p>
        <MessageSquareWarning />
        <span>
          <strong>{revealed(author)}</strong>, who has no write access, commented
          {path && (
            <>
              {" on "}
              <code>{revealed(line ? `${path}:${line}` : path)}</code>
            </>
          )}
        </span>
      </p>
      <ForgeText text={text} />
      <div className="actions">
        <Button look="primary" icon={Check} data-key="a" onClick={settle("accept")}>
          Give it to the agent <Keys keys="a" />
        </Button>
        <Button data-key="d" onClick={settle("dismiss")}>
          Dismiss <Keys keys="d" />
        </Button>
      </div>
    </div>
  );
}
