import { Archive, ArchiveRestore, Trash2 } from "lucide-react";
import type { Session } from "../api/types";
import { Link, sessionPath } from "../lib/router";
import { restore } from "../session/actions";
import { PageHeader } from "../shell/PageHeader";
import { useArchived, useRemoved } from "../state/archived";
import { projectName, summaryOf } from "../state/stage";
import { Button, IconButton } from "../ui/Button";
import { Age, Empty } from "../ui/bits";
import { openDialog } from "../ui/Dialog";
import { Nothing, Unknown } from "../ui/Unknown";
import { PruneDialog } from "./PruneDialog";

export function ArchivePage() {
  const { data: archived, error } = useArchived();
  const removed = useRemoved().data ?? [];
  return (
    <>
      <PageHeader title="Archive" />
      <div className="page">
        <div className="column">
          {archived?.length || removed.length ? (
            error && <Unknown error={error} />
          ) : (
            <Nothing isRead={Boolean(archived)} error={error}>
              <Empty icon={Archive} title="Nothing is archived">
                <p>Archiving a session frees its worktree, and keeps its work and transcript.</p>
              </Empty>
            </Nothing>
          )}
          <Rows sessions={archived ?? []} />
          {removed.length > 0 && (
            <section aria-label="Removed">
              <div className="section-title">
                <h2 className="section-title grow">
                  Removed <span className="faint">{removed.length}</span>
                </h2>
                <Button look="quiet" icon={Trash2} onClick={() => openDialog(<PruneDialog />)}>
                  Delete for good…
                </Button>
              </div>
              <Rows sessions={removed} />
            </section>
          )}
        </div>
      </div>
    </>
  );
}

function Rows({ sessions }: { sessions: Session[] }) {
  return (
    <div className="card list">
      {sessions.map((session) => (
        <div key={session.id} className="list-row">
          <Link className="item-name clip fixed" to={sessionPath(session.id)} data-stop>
            {session.name}
          </Link>
          <span className="muted clip grow">{summaryOf(session)}</span>
          <span className="faint fixed desk-only">{projectName(session)}</span>
          <Age time={session.removed_at ?? session.archived_at ?? session.updated_at} />
          <IconButton
            icon={ArchiveRestore}
            label={`Restore ${session.name}`}
            onClick={() => restore(session.id)}
          />
        </div>
      ))}
    </div>
  );
}
