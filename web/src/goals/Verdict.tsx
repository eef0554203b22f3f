import { Eye } from "lucide-react";
import type { Finding, Goal } from "../api/types";
import { sentence } from "../lib/format";
import { Link, sessionPath } from "../lib/router";
import { Message } from "../text/Message";
import { closeDialog } from "../ui/Dialog";
import { verdictOf } from "./GoalFacts";

/** The latest review, with those of its `findings` that are shown nowhere else. */
export function Verdict({ goal, findings }: { goal: Goal; findings: Finding[] }) {
  const { review } = goal;
  if (!review) return null;
  return (
    <section className="callout verdict" aria-label="Verdict">
      <Eye />
      <div className="callout-text">
        <div className="pills">
          <strong>
            Review {review.number}: {verdictOf(goal)}
          </strong>
          {review.outdated && <span className="tag">Outdated</span>}
          <span className="grow" />
          {review.session && (
            <Link to={sessionPath(review.session)} onClick={closeDialog}>
              Reviewer's session
            </Link>
          )}
        </div>
        {review.outdated && (
          <p className="muted">The session has had a turn since, so its lines may have moved.</p>
        )}
        {review.verdict?.summary && <p className="agent-text">{review.verdict.summary}</p>}
        {review.error && <Message text={sentence(review.error.message)} />}
        {findings.length > 0 && (
          <ul>
            {findings.map(({ path, line, message }, index) => (
              <li key={index}>
                <code className="muted">{line ? `${path}:${line}` : path}</code>
                <p className="agent-text">{message}</p>
              </li>
            ))}
          </ul>
        )}
      </div>
    </section>
  );
}
