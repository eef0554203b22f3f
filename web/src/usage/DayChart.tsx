import type { UsageReport } from "../api/types";
import type { Measure } from "./measures";

const MOST_LABELS = 7;
/** So that a day with little use does not look like one with none, in percent. */
const LOWEST_BAR = 1;

const monthAndDay = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

function keyOf(day: Date): string {
  const parts = [day.getFullYear(), day.getMonth() + 1, day.getDate()];
  return parts.map((part) => String(part).padStart(2, "0")).join("-");
}

/** Every day of the period. The report has only those with some use. */
function daysOf({ since, by_day }: UsageReport) {
  const last = [keyOf(new Date()), by_day.at(-1)?.key ?? ""].sort()[1] ?? "";
  const days = [];
  for (const day = new Date(since); keyOf(day) <= last; day.setDate(day.getDate() + 1)) {
    const key = keyOf(day);
    const usage = by_day.find((row) => row.key === key)?.usage;
    days.push({ key, label: monthAndDay.format(day), usage });
  }
  return days;
}

/** The top of the scale: a round number whose half is round too. */
function ceilingOf(highest: number): number {
  const unit = 10 ** Math.floor(Math.log10(highest));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= highest) ?? 10);
}

export function DayChart({ report, measure }: { report: UsageReport; measure: Measure }) {
  const days = daysOf(report).map((day) => ({ ...day, value: day.usage && measure.of(day.usage) }));
  const highest = Math.max(...days.map(({ value }) => value ?? 0));
  const noun = measure.name.toLowerCase();
  if (highest <= 0) return <p className="chart-note">No agent reported {noun} in this period.</p>;
  const top = ceilingOf(highest);
  const labelEvery = Math.ceil(days.length / MOST_LABELS);
  return (
    <div className="chart">
      <div className="chart-scale" aria-hidden>
        <span>{measure.show(top)}</span>
        <span>{measure.show(top / 2)}</span>
        <span>0</span>
      </div>
      <ol aria-label={`${measure.name} by day`}>
        {days.map(({ key, label, usage, value }, index) => {
          const text = !usage ? "no use" : value == null ? "not reported" : measure.show(value);
          const height = value ? Math.max(LOWEST_BAR, (100 * value) / top) : 0;
          const isLabelled = (days.length - 1 - index) % labelEvery === 0;
          return (
            <li key={key} title={`${label}: ${text}`}>
              <svg aria-hidden="true">
                <rect x="16%" width="68%" y={`${100 - height}%`} height={`${height}%`} rx="2" />
                {usage && labelEvery === 1 && (
                  <text x="50%" y={`${100 - height}%`} dy="-5">
                    {value == null ? "n/a" : text}
                  </text>
                )}
              </svg>
              <span className={isLabelled ? "chart-day" : "visually-hidden"}>{label}</span>
              <span className="visually-hidden">: {text}</span>
            </li>
          );
        })}
      </ol>
    </div>
  );
}
