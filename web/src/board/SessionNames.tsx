import type { Session } from "../api/types";
import { projectName } from "../state/stage";

/** The sessions that a confirmation is about. */
export function SessionNames({ sessions }: { sessions: Session[] }) {
  return (
    <ul className="session-names" aria-label="Sessions">
      {sessions.map((session) => (
        <li key={session.id}>
          <strong>{session.name}</strong> <span className="faint">{projectName(session)}</span>
        </li>
      ))}
    </ul>
  );
}
