import { Ellipsis, Play, Plus, TriangleAlert } from "lucide-react";
import { useState } from "react";
import type { Session } from "../api/types";
import { GoalFacts } from "../goals/GoalFacts";
import { sentence } from "../lib/format";
import { useField } from "../lib/forms";
import { Link, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { useIsLasting } from "../lib/useIsLasting";
import { NodeTag } from "../nodes/NodeTag";
import { PullRequestFacts } from "../remotes/PullRequestFacts";
import { WorkFacts } from "../review/WorkFacts";
import { start } from "../session/actions";
import { PageHeader } from "../shell/PageHeader";
import { openNewSession } from "../start/NewSession";
import { openPullOf } from "../state/pullRequests";
import { sessions } from "../state/sessions";
import {
  type Condition,
  conditionOf,
  labelOf,
  projectName,
  type Stage,
  stageOf,
  summaryOf,
} from "../state/stage";
import { Message } from "../text/Message";
import { Button, IconButton } from "../ui/Button";
import { Age, LineCounts, Picker } from "../ui/bits";
import { Menu } from "../ui/Menu";
import { ConditionIcon, StatusIcon } from "../ui/Status";
import { Unknown } from "../ui/Unknown";
import { clearMergedCommands } from "./ClearMergedDialog";
import { severalCommands } from "./SeveralDialog";

const CARDS_AT_ONCE = 50;

/** The column, or the tags of a goal or a pull request, say all that a label would. */
const PLAIN: Condition[] = ["running", "finished", "merged", "draft", "forge", "goal"];

const COLUMNS: { stage: Stage; title: string; icon: Condition }[] = [
  { stage: "backlog", title: "Backlog", icon: "draft" },
  { stage: "running", title: "Running", icon: "running" },
  { stage: "needs_you", title: "Needs you", icon: "approval" },
  { stage: "review", title: "Review", icon: "finished" },
  { stage: "merged", title: "Merged", icon: "merged" },
];

export function Board() {
  const listed = useStore(sessions);
  const all = listed ?? [];
  const [picked, setPlacement] = useField("board", "project", "");
  const projects = new Map(all.map((session) => [session.placement.key, projectName(session)]));
  const placement = projects.size > 1 && projects.has(picked) ? picked : "";
  const shown = all.filter((session) => !placement || session.placement.key === placement);
  return (
    <>
      <PageHeader title="Board">
        <span className="grow" />
        {projects.size > 1 && (
          <Picker
            label="Project"
            value={placement}
            options={[
              { id: "", name: "All projects" },
              ...[...projects].map(([id, name]) => ({ id, name })),
            ]}
            onChange={setPlacement}
          />
        )}
      </PageHeader>
      {listed ? (
        <div className="board">
          {COLUMNS.map((column) => (
            <Column
              key={column.stage}
              {...column}
              placement={placement}
              cards={shown.filter((session) => stageOf(session) === column.stage)}
            />
          ))}
        </div>
      ) : (
        <Unknown />
      )}
    </>
  );
}

type ColumnProps = (typeof COLUMNS)[number] & { cards: Session[]; placement: string };

function Column({ stage, title, icon, cards, placement }: ColumnProps) {
  const [limit, setLimit] = useState(CARDS_AT_ONCE);
  return (
    <section className="lane" aria-label={title}>
      <header>
        <ConditionIcon condition={icon} />
        <h2>{title}</h2>
        <span className="faint grow">{cards.length}</span>
        {stage === "backlog" && (
          <IconButton icon={Plus} label="Add a session" onClick={openNewSession} />
        )}
        {stage === "review" && cards.length > 1 && (
          <Menu label="Act on several" icon={Ellipsis} commands={severalCommands(placement)} />
        )}
        {stage === "merged" && cards.length > 0 && (
          <Menu
            label="Clear merged sessions"
            icon={Ellipsis}
            commands={clearMergedCommands(placement)}
          />
        )}
      </header>
      <div className="lane-cards">
        {cards.slice(0, limit).map((session) => (
          <Card key={session.id} session={session} />
        ))}
        {cards.length > limit && (
          <Button look="quiet" onClick={() => setLimit(limit + CARDS_AT_ONCE)}>
            Show more
          </Button>
        )}
      </div>
    </section>
  );
}

function Card({ session }: { session: Session }) {
  const condition = conditionOf(session);
  const others = session.overlaps.map(({ name }) => name);
  const { activity, work } = session;
  const isBusy = useIsLasting(activity?.since);
  const isPlain = !isBusy && PLAIN.includes(condition);
  const pull = openPullOf(session);
  const trouble =
    session.blocked?.cause ?? (pull?.problem ?? pull?.watch?.paused)?.message.split("\n")[0];
  return (
    <article className="card board-card">
      <header>
        <StatusIcon session={session} />
        <Link
          className="item-name clip"
          to={sessionPath(session.id, condition === "finished" ? "review" : undefined)}
          data-stop
        >
          {session.name}
        </Link>
        <NodeTag session={session} />
      </header>
      {summaryOf(session) && <p>{summaryOf(session)}</p>}
      {!isPlain && <span className={`tag is-${condition}`}>{labelOf(session)}</span>}
      {activity && isBusy && <Message className="reason" text={activity.message} />}
      <GoalFacts session={session} />
      <PullRequestFacts session={session} />
      {trouble && <Message className="reason" text={sentence(trouble)} />}
      <WorkFacts session={session} />
      {others.length > 0 && (
        <span className="tag is-approval">
          <TriangleAlert /> <span className="clip">Overlaps {others.join(", ")}</span>
        </span>
      )}
      {condition === "draft" && (
        <Button icon={Play} onClick={() => start(session.id)}>
          Start
        </Button>
      )}
      <footer>
        <span className="faint clip grow">
          {projectName(session)} · {session.agent}
        </span>
        <LineCounts of={[{ added: work?.insertions, removed: work?.deletions }]} />
        <Age time={session.updated_at} />
      </footer>
    </article>
  );
}
