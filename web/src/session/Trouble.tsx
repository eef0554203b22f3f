import { LogIn, RotateCw } from "lucide-react";
import type { ReactNode } from "react";
import type { Session } from "../api/types";
import { withControls } from "../lib/hints";
import { Link, sessionPath } from "../lib/router";
import { Button } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { retry } from "./actions";
import { LoginDialog } from "./LoginDialog";

/** Why a session has come to a halt, and the way on. `session` is one with its turns. */
export function Trouble({ session, children }: { session: Session; children?: ReactNode }) {
  const { blocked, id } = session;
  const isAboutRun = ["run_quarantined", "runtime_cleanup_pending"].includes(blocked?.code ?? "");
  const error = session.turns?.findLast((turn) => turn.error && turn.status !== "cancelled")?.error;
  // The listing has the cause before the turns have been read.
  const pause = blocked?.cause ? { ...blocked, message: blocked.cause } : blocked;
  const failure = (isAboutRun ? blocked : (error ?? pause)) ?? {
    code: null,
    message: "the turn failed",
    hint: null,
  };
  // A hint such as how to log in is worth keeping. One that names a command of ours is the button.
  const isHintNews = failure.hint && !/`hostler (retry|send|stop|doctor)/.test(failure.hint);
  const message = isHintNews
    ? `${failure.message}\n${withControls(failure.hint ?? "")}`
    : failure.message;
  return (
    <Problem failure={{ message }}>
      {failure.code === "auth_required" && (
        <Button
          look="primary"
          icon={LogIn}
          onClick={() => openDialog(<LoginDialog session={session} />)}
        >
          Log in
        </Button>
      )}
      {isAboutRun ? (
        <Link className="button" to={sessionPath(id, "runs")}>
          See the run
        </Link>
      ) : (
        <Button icon={RotateCw} data-key="r" onClick={() => retry(id)}>
          Retry
        </Button>
      )}
      {children}
    </Problem>
  );
}
