import { GitMerge, GitPullRequest } from "lucide-react";
import type { Session } from "../api/types";
import { PullRequestDialog } from "../remotes/PullRequestDialog";
import { useLandingRoute } from "../remotes/useLandingRoute";
import { Button } from "../ui/Button";
import { openDialog } from "../ui/Dialog";
import { MergeDialog } from "./MergeDialog";

/** Work for a remote's branch goes through a pull request, and any other is merged here. */
export function LandButton({ session, look }: { session: Session; look?: "primary" }) {
  const route = useLandingRoute(session);
  if (!route) return null;
  const [icon, key, label, Landing] =
    route === "merge"
      ? [GitMerge, "m", "Merge", MergeDialog]
      : [GitPullRequest, "p", "Pull request", PullRequestDialog];
  return (
    <Button
      look={look}
      icon={icon}
      data-key={key}
      onClick={() => openDialog(<Landing session={session} />)}
    >
      {label}
    </Button>
  );
}
