import { Archive, ArchiveRestore } from "lucide-react";
import { Link, sessionPath } from "../lib/router";
import { restore } from "../session/actions";
import { PageHeader } from "../shell/PageHeader";
import { useArchived } from "../state/archived";
import { projectName, summaryOf } from "../state/stage";
import { IconButton } from "../ui/Button";
import { Age, Empty } from "../ui/bits";
import { Nothing, Unknown } from "../ui/Unknown";

export function ArchivePage() {
  const { data: archived, error } = useArchived();
  return (
    <>
      <PageHeader title="Archive" />
      <div className="page">
        <div className="column">
          {archived?.length ? (
            error && <Unknown error={error} />
          ) : (
            <Nothing isRead={Boolean(archived)} error={error}>
              <Empty icon={Archive} title="Nothing is archived">
                <p>Archiving a session frees its worktree, and keeps its work and transcript.</p>
              </Empty>
            </Nothing>
          )}
          <div className="card list">
            {archived?.map((session) => (
              <div key={session.id} className="list-row">
                <Link className="item-name clip fixed" to={sessionPath(session.id)} data-stop>
                  {session.name}
                </Link>
                <span className="muted clip grow">{summaryOf(session)}</span>
                <span className="faint fixed desk-only">{projectName(session)}</span>
                <Age time={session.archived_at ?? session.updated_at} />
                <IconButton
                  icon={ArchiveRestore}
                  label={`Restore ${session.name}`}
                  onClick={() => restore(session.id)}
                />
              </div>
            ))}
          </div>
        </div>
      </div>
    </>
  );
}
