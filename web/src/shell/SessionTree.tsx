import { ChevronRight } from "lucide-react";
import type { Session } from "../api/types";
import { Link, sessionPath } from "../lib/router";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { useIsLasting } from "../lib/useIsLasting";
import { NodeTag } from "../nodes/NodeTag";
import { sessions } from "../state/sessions";
import { matches, projectName, stageOf, summaryOf } from "../state/stage";
import { Message } from "../text/Message";
import { Age } from "../ui/bits";
import { StatusIcon } from "../ui/Status";
import { Nothing } from "../ui/Unknown";

const ROWS_PER_GROUP = 200;

const folded = saved<string[]>("folded", []);

interface Props {
  search: string;
  current: string | null;
  onPick: () => void;
}

/** Projects by name, then loose conversations. The order holds still while statuses change. */
function groupsOf(all: Session[]) {
  const groups = new Map<string, { name: string; path: string; members: Session[] }>();
  for (const session of all) {
    const { key, project } = session.placement;
    const group = groups.get(key) ?? {
      name: projectName(session),
      path: project ?? "",
      members: [],
    };
    group.members.push(session);
    groups.set(key, group);
  }
  return [...groups].sort(
    ([, a], [, b]) => Number(!a.path) - Number(!b.path) || a.name.localeCompare(b.name),
  );
}

export function SessionTree({ search, ...rest }: Props) {
  const all = useStore(sessions);
  const found = all?.filter((session) => matches(session, search)) ?? [];
  const closed = useStore(folded);
  return (
    <nav className="tree" aria-label="Sessions">
      {groupsOf(found).map(([key, { name, path, members }]) => {
        const isOpen = Boolean(search) || !closed.includes(key);
        const ids = new Set(members.map(({ id }) => id));
        const roots = members.filter(({ parent }) => !parent || !ids.has(parent));
        const toggle = () =>
          folded.set(isOpen ? [...closed, key] : closed.filter((k) => k !== key));
        return (
          <div key={key}>
            <button
              type="button"
              className="group"
              title={path}
              aria-expanded={isOpen}
              onClick={toggle}
            >
              <span className="clip">{name}</span>
              <ChevronRight className="chevron" />
              <span className="grow" />
              {!isOpen && members.length}
            </button>
            {isOpen && <Branch rows={roots.slice(0, ROWS_PER_GROUP)} all={members} {...rest} />}
            {isOpen && roots.length > ROWS_PER_GROUP && (
              <p className="tree-note">Search finds {roots.length - ROWS_PER_GROUP} older ones.</p>
            )}
          </div>
        );
      })}
      {(search || !all) && found.length === 0 && (
        <Nothing isRead={Boolean(all)}>
          <p className="tree-note">No session matches.</p>
        </Nothing>
      )}
    </nav>
  );
}

function Name({ session: { name, activity } }: { session: Session }) {
  const isLasting = useIsLasting(activity?.since);
  return (
    <span className="two-lines grow">
      <span className="clip">{name}</span>
      {activity && isLasting && <Message className="reason" text={activity.message} />}
    </span>
  );
}

function Branch({ rows, ...rest }: Omit<Props, "search"> & { rows: Session[]; all: Session[] }) {
  if (rows.length === 0) return null;
  return (
    <ul>
      {rows.map((session) => (
        <li key={session.id}>
          <Link
            className="nav-row"
            to={sessionPath(session.id)}
            title={summaryOf(session)}
            aria-current={session.id === rest.current && "page"}
            data-stage={stageOf(session)}
            onClick={rest.onPick}
          >
            <StatusIcon session={session} />
            <Name session={session} />
            <NodeTag session={session} />
            <Age time={session.updated_at} />
          </Link>
          <Branch rows={rest.all.filter(({ parent }) => parent === session.id)} {...rest} />
        </li>
      ))}
    </ul>
  );
}
