import { Check, RotateCw } from "lucide-react";
import type { Schedule } from "../api/types";
import { baseName } from "../lib/format";
import { Link } from "../lib/router";
import { Trust } from "../start/Trust";
import { Button, IconButton } from "../ui/Button";
import { Age } from "../ui/bits";
import { Problem } from "../ui/Problem";
import { ConditionIcon } from "../ui/Status";
import { dismissFiring, runNow } from "./actions";

/** Why a schedule's last firing failed. */
export function FiringTrouble({ schedule }: { schedule: Schedule }) {
  const error = schedule.last?.error;
  if (!error) return null;
  if (error.code !== "untrusted") return <Problem failure={error} />;
  return <Trust cwd={schedule.cwd} onTrusted={() => runNow(schedule)} />;
}

/** In Needs you: a firing that has made no session, which nothing else there would show. */
export function Misfired({ schedule }: { schedule: Schedule }) {
  const { name, cwd, agent, last } = schedule;
  return (
    <article className="card item" aria-label={name} tabIndex={-1} data-stop>
      <header>
        <ConditionIcon condition="failed" label="Failed" />
        <Link className="item-name clip" to="/schedules">
          {name}
        </Link>
        <span className="faint clip grow">
          {baseName(cwd)} · {agent}
        </span>
        {last && <Age time={last.at} />}
        <IconButton
          icon={Check}
          label="Dismiss"
          data-key="e"
          onClick={() => dismissFiring(schedule)}
        />
      </header>
      <p className="muted">Its last firing could not start a session.</p>
      <FiringTrouble schedule={schedule} />
      {last?.error?.code !== "untrusted" && (
        <div className="actions">
          <Button icon={RotateCw} data-key="r" onClick={() => runNow(schedule)}>
            Run now
          </Button>
        </div>
      )}
    </article>
  );
}
