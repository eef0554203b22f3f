import { CalendarClock, Pause, Play, Plus, RotateCw, Trash2 } from "lucide-react";
import type { Firing, Schedule } from "../api/types";
import { baseName, dateTime, span, timeZone } from "../lib/format";
import { Link, sessionPath } from "../lib/router";
import { UnconfinedTag } from "../nodes/UnconfinedWarning";
import { PageHeader } from "../shell/PageHeader";
import { LOCAL } from "../state/nodes";
import { useSchedules } from "../state/schedules";
import { Button, IconButton } from "../ui/Button";
import { Empty } from "../ui/bits";
import { FormDialog, openDialog } from "../ui/Dialog";
import { Nothing, Unknown } from "../ui/Unknown";
import { deleteSchedule, runNow, setPaused } from "./actions";
import { FiringTrouble } from "./FiringTrouble";
import { NewSchedule } from "./NewSchedule";
import { OnDemandWarning } from "./OnDemandWarning";

const OUTCOMES: Record<Firing["status"], { label: string; tone: string }> = {
  running: { label: "Running", tone: "is-running" },
  completed: { label: "Completed", tone: "is-good" },
  archived: { label: "Nothing to land", tone: "" },
  failed: { label: "Failed", tone: "is-failed" },
};

export const openNewSchedule = () => openDialog(<NewSchedule />);

export function SchedulesPage() {
  const { data: schedules, error } = useSchedules();
  return (
    <>
      <PageHeader title="Schedules">
        <span className="grow" />
        <Button icon={Plus} onClick={openNewSchedule}>
          New schedule
        </Button>
      </PageHeader>
      <div className="page">
        <div className="column">
          {schedules?.length ? (
            error && <Unknown error={error} />
          ) : (
            <Nothing isRead={Boolean(schedules)} error={error}>
              <Empty icon={CalendarClock} title="Nothing is scheduled">
                <p>
                  A schedule starts a session with the same prompt, every night or every few hours.
                </p>
              </Empty>
            </Nothing>
          )}
          {schedules?.some(({ paused }) => !paused) && <OnDemandWarning />}
          <div>
            {schedules?.map((schedule) => (
              <Card key={schedule.name} schedule={schedule} />
            ))}
          </div>
        </div>
      </div>
    </>
  );
}

function Card({ schedule }: { schedule: Schedule }) {
  const { name, cron, every_seconds, time_zone, paused, next_at, last } = schedule;
  const otherwise = paused ? "Paused" : "After this run";
  const isElsewhere = time_zone && time_zone !== timeZone;
  return (
    <article className="card item schedule" aria-label={name} tabIndex={-1} data-stop>
      <header>
        {paused ? <Pause className="faint" /> : <CalendarClock className="faint" />}
        <h2 className="clip">{name}</h2>
        <span className="faint clip grow" title={schedule.cwd}>
          {baseName(schedule.cwd)} · {schedule.agent}
          {schedule.node && schedule.node !== LOCAL && ` · ${schedule.node}`}
        </span>
        {schedule.unconfined && <UnconfinedTag />}
        <IconButton
          icon={Trash2}
          label="Delete…"
          onClick={() => openDialog(<DeleteDialog schedule={schedule} />)}
        />
      </header>
      <p className="muted">{schedule.title}</p>
      <dl className="terms">
        <dt>Fires</dt>
        <dd className="pills">
          {cron ? <code>{cron}</code> : `Every ${span(every_seconds ?? 0)}`}
          {cron && <span className="faint">{time_zone}</span>}
        </dd>
        <dt>Next</dt>
        <dd>
          {next_at ? dateTime(next_at) : otherwise}{" "}
          {next_at && isElsewhere && <span className="faint">your time</span>}
        </dd>
        <dt>Last</dt>
        <dd className="pills">{last ? <LastFiring firing={last} /> : "Never"}</dd>
        <dt>Cleanup</dt>
        <dd>{span(schedule.keep_seconds)} after a session's last activity</dd>
      </dl>
      <FiringTrouble schedule={schedule} />
      <div className="actions">
        <Button
          icon={RotateCw}
          data-key="r"
          disabled={last?.status === "running"}
          onClick={() => runNow(schedule)}
        >
          Run now
        </Button>
        <Button
          look="quiet"
          icon={paused ? Play : Pause}
          onClick={() => setPaused(schedule, !paused)}
        >
          {paused ? "Resume" : "Pause"}
        </Button>
      </div>
    </article>
  );
}

function LastFiring({ firing: { at, status, session } }: { firing: Firing }) {
  return (
    <>
      {dateTime(at)}
      <span className={`tag ${OUTCOMES[status].tone}`}>{OUTCOMES[status].label}</span>
      {session && (
        <Link className="tag" to={sessionPath(session.id)}>
          {session.name}
        </Link>
      )}
    </>
  );
}

function DeleteDialog({ schedule }: { schedule: Schedule }) {
  return (
    <FormDialog
      title={`Delete ${schedule.name}`}
      action="Delete"
      icon={Trash2}
      isDangerous
      onSubmit={() => deleteSchedule(schedule)}
    >
      <p className="muted">
        It never fires again, and cannot be restored. Its sessions stay, and are no longer cleaned
        up.
      </p>
    </FormDialog>
  );
}
