import { CheckCheck, Plus } from "lucide-react";
import { type ReactNode, useState } from "react";
import { plural } from "../lib/format";
import { Link, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { NodeTag } from "../nodes/NodeTag";
import { QuestionCard } from "../questions/QuestionCard";
import { HeldComment } from "../remotes/HeldComment";
import { Misfired } from "../schedules/FiringTrouble";
import { ApprovalCard } from "../session/ApprovalCard";
import { PageHeader } from "../shell/PageHeader";
import { useKeepsFocus } from "../shell/stops";
import { openNewSession } from "../start/NewSession";
import { Welcome } from "../start/Welcome";
import { useAttention } from "../state/attention";
import { goalLabel, hasRunningGoal } from "../state/goals";
import { useSchedules } from "../state/schedules";
import { sessions } from "../state/sessions";
import { stageOf, summaryOf } from "../state/stage";
import { Button } from "../ui/Button";
import { Empty, Keys } from "../ui/bits";
import { StatusIcon } from "../ui/Status";
import { Nothing } from "../ui/Unknown";
import { Failed, Finished, Item, OverBudget, ShortOfGoal, Stalled } from "./items";

/** Each item reads its session and its diff, so a long list comes in parts. */
const ITEMS_AT_ONCE = 12;

export function Inbox() {
  const all = useStore(sessions);
  const { approvals, questions, comments, stalled, count, ...rest } = useAttention();
  const { budgets, goals, misfired, failed, blocked, replies, finished } = rest;
  const schedules = useSchedules();
  const list = useKeepsFocus();
  const running = all?.filter((session) => stageOf(session) === "running") ?? [];
  return (
    <>
      <PageHeader title="Needs you">
        <span className="faint grow">{count || ""}</span>
        {count > 1 && (
          <span className="faint hint desk-only">
            <Keys keys="j k" /> to move
          </span>
        )}
      </PageHeader>
      <div className="page">
        {all?.length === 0 && count === 0 ? (
          <Welcome />
        ) : (
          <section ref={list} className="column inbox" aria-label="All items" tabIndex={-1}>
            {count === 0 && (
              <Nothing isRead={Boolean(all && schedules.data)} error={schedules.error}>
                <Empty icon={CheckCheck} title="Nothing needs you">
                  <p>
                    {running.length > 0 && `${plural(running.length, "session")} at work. `}
                    Approvals, questions, failures and finished work show up here.
                  </p>
                  <Button icon={Plus} onClick={openNewSession}>
                    New session <Keys keys="c" />
                  </Button>
                </Empty>
              </Nothing>
            )}
            <Group title="Approvals">
              {approvals.map(({ session, approval }) => (
                <Item key={`${session.id} ${approval.id}`} session={session}>
                  <ApprovalCard session={session} approval={approval} />
                </Item>
              ))}
            </Group>
            <Group title="Questions">
              {questions.map(({ session, question }) => (
                <Item key={`${session.id} ${question.id}`} session={session}>
                  <QuestionCard session={session} question={question} />
                </Item>
              ))}
            </Group>
            <Group title="Held comments">
              {comments.map(({ session, comment }) => (
                <Item key={`${session.id} ${comment.id}`} session={session}>
                  <HeldComment session={session} comment={comment} />
                </Item>
              ))}
            </Group>
            <Group title="Pull requests">
              {stalled.map((session) => (
                <Stalled key={session.id} session={session} />
              ))}
            </Group>
            <Group title="Budgets">
              {budgets.map((session) => (
                <OverBudget key={session.id} session={session} />
              ))}
            </Group>
            <Group title="Goals">
              {goals.map((session) => (
                <ShortOfGoal key={session.id} session={session} />
              ))}
            </Group>
            <Group title="Schedules">
              {misfired.map((schedule) => (
                <Misfired key={schedule.name} schedule={schedule} />
              ))}
            </Group>
            <Group title="Failures">
              {failed.map((session) => (
                <Failed key={session.id} session={session} />
              ))}
            </Group>
            <Group title="Cannot land">
              {blocked.map((session) => (
                <Finished key={session.id} session={session} />
              ))}
            </Group>
            <Group title="Waiting for your reply">
              {replies.map((session) => (
                <Finished key={session.id} session={session} />
              ))}
            </Group>
            <Group title="Finished">
              {finished.map((session) => (
                <Finished key={session.id} session={session} />
              ))}
            </Group>
            <Group title="At work">
              {running.map((session) => (
                <Link key={session.id} className="at-work" to={sessionPath(session.id)}>
                  <StatusIcon session={session} />
                  <strong className="fixed">{session.name}</strong>
                  <span className="muted clip grow">{summaryOf(session)}</span>
                  {hasRunningGoal(session) && <span className="note">{goalLabel(session)}</span>}
                  <NodeTag session={session} />
                </Link>
              ))}
            </Group>
          </section>
        )}
      </div>
    </>
  );
}

function Group({ title, children }: { title: string; children: ReactNode[] }) {
  const [limit, setLimit] = useState(ITEMS_AT_ONCE);
  if (children.length === 0) return null;
  return (
    <section aria-label={title}>
      <h2 className="section-title">
        {title} <span className="faint">{children.length}</span>
      </h2>
      {children.slice(0, limit)}
      {children.length > limit && (
        <Button look="quiet" onClick={() => setLimit(limit + ITEMS_AT_ONCE)}>
          Show more
        </Button>
      )}
    </section>
  );
}
