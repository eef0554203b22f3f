import { ListChecks } from "lucide-react";
import type { PlanEntry } from "../api/types";
import { Fold } from "../transcript/Fold";
import { ConditionIcon } from "../ui/Status";

export function Plan({ entries }: { entries: PlanEntry[] }) {
  const done = entries.filter(({ status }) => status === "completed").length;
  const heading = (
    <>
      <ListChecks />
      <span className="fixed">
        Plan {done}/{entries.length}
      </span>
      <span className="clip grow faint">
        {entries.find(({ status }) => status !== "completed")?.content}
      </span>
    </>
  );
  const steps = () => (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
    <ol className="plan" tabIndex={0}>
      {entries.map(({ content, status }, index) => (
        <li key={index} data-status={status}>
          {status === "completed" && <ConditionIcon condition="finished" label="Done" />}
          {status === "in_progress" && <ConditionIcon condition="running" label="In progress" />}
          {status === "pending" && <ConditionIcon condition="draft" label="To do" />}
          {content}
        </li>
      ))}
    </ol>
  );
  return (
    <div>
      <Fold heading={heading}>{steps}</Fold>
    </div>
  );
}
