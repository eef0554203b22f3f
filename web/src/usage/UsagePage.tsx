import { useQuery } from "@tanstack/react-query";
import { CalendarRange, ChartColumn } from "lucide-react";
import type { ReactNode } from "react";
import { api, data } from "../api/client";
import { useRefreshOnChange } from "../api/queryClient";
import type { UsageReport, UsageRow } from "../api/types";
import { baseName, timeZone } from "../lib/format";
import { useField } from "../lib/forms";
import { Link, sessionPath } from "../lib/router";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { PageHeader } from "../shell/PageHeader";
import { sessions } from "../state/sessions";
import { Fold } from "../transcript/Fold";
import { Button } from "../ui/Button";
import { Picker } from "../ui/bits";
import { openDialog } from "../ui/Dialog";
import { Unknown } from "../ui/Unknown";
import { Breakdown } from "./Breakdown";
import { TodayDialog } from "./BudgetDialog";
import { DayChart } from "./DayChart";
import { BudgetMeters, Figures } from "./Meter";
import { MEASURES, type Measure } from "./measures";
import { Quotas } from "./Quotas";

/** Quotas, working time and the date change with no news in the stream of changes. */
const POLL_MS = 30_000;

const PERIODS = [
  { id: "1d", name: "Today" },
  { id: "7d", name: "7 days" },
  { id: "30d", name: "30 days" },
  { id: "90d", name: "90 days" },
];

const period = saved("usage-period", "7d");

function useReport(since: string) {
  const queryKey = ["usage", "report", since];
  const spent = useStore(sessions)?.map(({ usage }) => [usage?.total_tokens, usage?.cost?.amount]);
  useRefreshOnChange(queryKey, spent?.join());
  const params = { query: { since, time_zone: timeZone } };
  return useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/usage", { params, signal })),
    refetchInterval: POLL_MS,
  });
}

export function UsagePage() {
  const since = useStore(period);
  const [charted, setCharted] = useField<keyof typeof MEASURES>("usage", "chart", "tokens");
  const { data: report, error } = useReport(since);
  return (
    <>
      <PageHeader title="Usage">
        <span className="grow" />
        <Picker
          label="Chart"
          icon={ChartColumn}
          value={charted}
          options={[
            { id: "tokens", name: "Tokens" },
            { id: "cost", name: "Cost" },
          ]}
          onChange={setCharted}
        />
        <Picker
          label="Period"
          icon={CalendarRange}
          value={since}
          options={PERIODS}
          onChange={(id) => period.set(id)}
        />
      </PageHeader>
      <div className="page">
        <div className="column usage-report">
          {(error || !report) && <Unknown error={error} />}
          {report && <Report report={report} measure={MEASURES[charted]} />}
        </div>
      </div>
    </>
  );
}

function Panel(props: { title: string; action?: ReactNode; children: ReactNode }) {
  return (
    <section className="card panel" aria-label={props.title}>
      <header>
        <h2 className="grow">{props.title}</h2>
        {props.action}
      </header>
      {props.children}
    </section>
  );
}

function Report({ report, measure }: { report: UsageReport; measure: Measure }) {
  const { total, by_day, by_agent, daily_budget: today } = report;
  const unpriced = by_agent.filter(({ usage }) => !usage.cost && usage.total_tokens > 0);
  const ranked = (rows: UsageRow[]) => ({
    measure,
    rows: rows.toSorted((a, b) => (measure.of(b.usage) ?? -1) - (measure.of(a.usage) ?? -1)),
  });
  return (
    <>
      <section className="card panel" aria-label="Total">
        <Figures usage={total} />
        {unpriced.length > 0 && (
          <p className="note-text">
            No cost is reported by {unpriced.map(({ label }) => label).join(", ")}, so the cost
            leaves that work out.
          </p>
        )}
        <DayChart report={report} measure={measure} />
        {by_day.length > 0 && (
          <Fold heading="By day, as a table">
            {() => <Breakdown noun="Day" rows={by_day.toReversed()} measure={measure} />}
          </Fold>
        )}
      </section>
      <div className="panel-pair">
        <Panel
          title="Today's budget"
          action={
            <Button look="quiet" onClick={() => openDialog(<TodayDialog budget={today} />)}>
              {today ? "Change…" : "Set…"}
            </Button>
          }
        >
          {today ? (
            <BudgetMeters budget={today} />
          ) : (
            <p className="muted">
              There is none. <code>daily_budget</code> in the configuration sets one for every day.
            </p>
          )}
        </Panel>
        <Panel title="Quotas">
          <Quotas quotas={report.quotas} />
        </Panel>
      </div>
      {by_day.length > 0 && (
        <>
          <Panel title="By agent">
            <Breakdown noun="Agent" {...ranked(by_agent)} />
          </Panel>
          <Panel title="By project">
            <Breakdown
              noun="Project"
              {...ranked(report.by_project)}
              name={({ key }) => (key ? baseName(key) : "Conversations")}
            />
          </Panel>
          <Panel title="By session">
            <Breakdown
              noun="Session"
              {...ranked(report.by_session)}
              name={({ key, label }) => <Link to={sessionPath(key)}>{label}</Link>}
            />
          </Panel>
        </>
      )}
    </>
  );
}
