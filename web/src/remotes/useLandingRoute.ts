import { useProject } from "../api/queries";
import type { Session } from "../api/types";
import { openPullOf } from "../state/pullRequests";

/** How a session's work is likely to land. Undefined while that is being found out. */
export function useLandingRoute(session: Session): "merge" | "pull_request" | undefined {
  const { source, target } = session.workspace.repos[0] ?? {};
  const hasPull = Boolean(openPullOf(session));
  const mayBeRemote = !hasPull && source && target?.includes("/");
  const project = useProject(mayBeRemote ? source : null);
  if (hasPull) return "pull_request";
  if (!mayBeRemote) return "merge";
  if (project.isPending) return undefined;
  return project.data?.remote_branches?.includes(target ?? "") ? "pull_request" : "merge";
}
