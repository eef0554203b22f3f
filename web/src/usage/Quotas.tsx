import type { Quota } from "../api/types";
import { dateTime } from "../lib/format";
import { Meter } from "./Meter";

export function Quotas({ quotas }: { quotas: Quota[] }) {
  if (quotas.length === 0)
    return <p className="muted">No agent has reported its account's limits.</p>;
  return quotas.map((quota) => <Limit key={`${quota.agent} ${quota.window}`} quota={quota} />);
}

function Limit({ quota: { agent, window, used, reached, resets_at, at } }: { quota: Quota }) {
  const hasReset = Boolean(resets_at && Date.parse(resets_at) <= Date.now());
  const percent = used == null ? "Not reached" : `${Math.round(100 * used)}% used`;
  return (
    <div className="limit">
      <span className="clip">
        {agent} <span className="muted">{window.replaceAll("_", " ")}</span>
      </span>
      <span className={reached && !hasReset ? "bad" : undefined}>
        {hasReset ? "Has reset" : reached ? "Reached" : percent}
      </span>
      {!hasReset && (reached || used != null) && <Meter part={reached ? 1 : (used ?? 0)} isLimit />}
      {resets_at && !hasReset && <p className="muted">Resets {dateTime(resets_at)}</p>}
      <p className="note-text">As of {dateTime(at)}</p>
    </div>
  );
}
