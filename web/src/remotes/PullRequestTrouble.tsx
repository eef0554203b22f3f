import { EyeOff, Play } from "lucide-react";
import type { Session } from "../api/types";
import { dateTime } from "../lib/format";
import { stopWatching } from "../session/actions";
import { openPullOf } from "../state/pullRequests";
import { Button } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { PullRequestDialog } from "./PullRequestDialog";

/** Why an open pull request is not being followed or not being answered, and the way on. */
export function PullRequestTrouble({ session }: { session: Session }) {
  const { problem, watch } = openPullOf(session) ?? {};
  const paused = watch?.paused;
  const when = problem?.resets_at ? `after ${dateTime(problem.resets_at)}` : "by itself";
  return (
    <>
      {problem && (
        <Problem
          failure={{
            message: `the forge cannot be asked: ${problem.message}`,
            hint: problem.retryable ? `Hostler tries again ${when}` : problem.hint,
          }}
        />
      )}
      {paused && (
        <Problem failure={{ ...paused, message: `the watch has paused: ${paused.message}` }}>
          <Button
            icon={Play}
            data-key="r"
            onClick={() => openDialog(<PullRequestDialog session={session} />)}
          >
            Resume…
          </Button>
          <Button look="quiet" icon={EyeOff} onClick={() => stopWatching(session)}>
            Stop watching
          </Button>
        </Problem>
      )}
    </>
  );
}
