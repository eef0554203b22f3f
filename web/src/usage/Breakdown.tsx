import { type ReactNode, useState } from "react";
import type { UsageRow } from "../api/types";
import { compact, duration } from "../lib/format";
import { Button } from "../ui/Button";
import { costOf } from "./amounts";
import { Meter } from "./Meter";
import type { Measure } from "./measures";

const ROWS_AT_FIRST = 8;

interface Props {
  /** What each row is. */
  noun: string;
  rows: UsageRow[];
  measure: Measure;
  name?: (row: UsageRow) => ReactNode;
}

/** A table that is also a bar chart of `measure`. */
export function Breakdown({ noun, rows, measure, name = (row) => row.label }: Props) {
  const [limit, setLimit] = useState(ROWS_AT_FIRST);
  const highest = rows.reduce((most, { usage }) => Math.max(most, measure.of(usage) ?? 0), 0);
  return (
    <>
      <table className="breakdown">
        <thead>
          <tr>
            <th scope="col">{noun}</th>
            <th scope="col">Tokens</th>
            <th scope="col">Cost</th>
            <th scope="col">Time</th>
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, limit).map((row) => (
            <tr key={row.key}>
              <th scope="row" title={row.label}>
                <div>
                  <span className="clip">{name(row)}</span>
                  <Meter part={(measure.of(row.usage) ?? 0) / (highest || 1)} />
                </div>
              </th>
              <td>{compact(row.usage.total_tokens)}</td>
              <td className={row.usage.cost ? undefined : "faint"}>{costOf(row.usage)}</td>
              <td>{duration(row.usage.working_ms)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <Button look="quiet" onClick={() => setLimit(limit * 4)}>
          Show more of the {rows.length}
        </Button>
      )}
    </>
  );
}
