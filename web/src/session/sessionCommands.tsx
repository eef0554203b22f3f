import {
  AlarmClock,
  Archive,
  ArchiveRestore,
  ArrowRightLeft,
  CircleStop,
  Clock,
  Columns3,
  Copy,
  Download,
  EyeOff,
  FilePen,
  GitFork,
  GitMerge,
  GitPullRequest,
  ListChecks,
  MessageSquarePlus,
  Pencil,
  Play,
  RefreshCw,
  RotateCw,
  ShieldCheck,
  Square,
  SquareTerminal,
  Target,
  Trash2,
  Truck,
  Undo2,
  Upload,
  Wallet,
} from "lucide-react";
import type { Session } from "../api/types";
import { GoalDialog } from "../goals/GoalDialog";
import { attemptsPath, navigate } from "../lib/router";
import { HostsDialog } from "../nodes/HostsDialog";
import { MoveDialog } from "../nodes/MoveDialogs";
import { DescriptionDialog } from "../remotes/DescriptionDialog";
import { PullRequestDialog } from "../remotes/PullRequestDialog";
import { SyncDialog } from "../remotes/SyncDialog";
import { MergeDialog } from "../review/MergeDialog";
import type { Command } from "../state/commands";
import { hasRunningGoal } from "../state/goals";
import { LOCAL, nodeOf } from "../state/nodes";
import { openPullOf } from "../state/pullRequests";
import { conditionOf, isWorking } from "../state/stage";
import { hasRun, inRunOrder } from "../state/turns";
import { openDialog } from "../ui/Dialog";
import { toast } from "../ui/Toasts";
import { BudgetDialog } from "../usage/BudgetDialog";
import {
  cancel,
  download,
  ensure,
  push,
  restartAgent,
  restore,
  retry,
  runCheck,
  start,
  stop,
  stopWatching,
  takeOver,
} from "./actions";
import { archive } from "./archive";
import { FollowUpDialog } from "./FollowUpDialog";
import { ForkDialog, HandoffDialog, RewindDialog } from "./HistoryDialogs";
import { NeedsDialog } from "./NeedsDialog";
import { RemoveDialog } from "./RemoveDialog";
import { RenameDialog } from "./RenameDialog";
import { RetryLaterDialog } from "./RetryLaterDialog";

/** What can be done to a session as it stands. */
export function sessionCommands(session: Session, hasNodes: boolean): Command[] {
  const { id, workspace } = session;
  const [condition, working] = [conditionOf(session), isWorking(session)];
  const lastTurn = inRunOrder(session.turns).findLast((turn) => hasRun(turn) && !turn.retracted);
  const pull = openPullOf(session);
  // On a node, the path means nothing until the workspace has a place there.
  const hasPath = !workspace.node || Boolean(workspace.place?.uid);
  const exporting = [
    { label: "Export transcript", icon: Download, run: () => download(session, "markdown") },
    { label: "Export as JSON", icon: Download, isRare: true, run: () => download(session, "json") },
  ];
  const removing = {
    label: "Remove…",
    icon: Trash2,
    run: () => openDialog(<RemoveDialog session={session} />),
  };
  if (condition === "archived") {
    const restoring = { label: "Restore", icon: ArchiveRestore, run: () => restore(id) };
    return [restoring, ...exporting, ...(session.removed_at ? [] : [removing])];
  }
  const all: (Command | false | undefined)[] = [
    condition === "draft" && { label: "Start", icon: Play, run: () => start(id) },
    (condition === "draft" || condition === "held") &&
      workspace.repos.length > 0 && {
        label: "Wait for other sessions…",
        icon: Clock,
        run: () => openDialog(<NeedsDialog session={session} />),
      },
    condition === "failed" && { label: "Retry", icon: RotateCw, keys: "r", run: () => retry(id) },
    (condition === "failed" || condition === "paused") && {
      label: "Retry later…",
      icon: AlarmClock,
      run: () => openDialog(<RetryLaterDialog session={session} />),
    },
    Boolean(session.goal) && {
      label: "Goal…",
      icon: Target,
      run: () => openDialog(<GoalDialog session={session} />),
    },
    Boolean(session.attempt) && {
      label: "Compare attempts",
      icon: Columns3,
      run: () => navigate(attemptsPath(id)),
    },
    {
      label: "Usage and budget…",
      icon: Wallet,
      run: () => openDialog(<BudgetDialog session={session} />),
    },
    lastTurn && {
      label: "Rewind last turn…",
      icon: Undo2,
      run: () => openDialog(<RewindDialog id={id} turn={lastTurn.number} />),
    },
    workspace.repos.length > 0 && {
      label: "Fork…",
      icon: GitFork,
      run: () => openDialog(<ForkDialog id={id} />),
    },
    {
      label: "Hand off…",
      icon: ArrowRightLeft,
      run: () => openDialog(<HandoffDialog session={session} />),
    },
    Boolean(session.conversation_id) && {
      label: "Continue in this workspace…",
      icon: MessageSquarePlus,
      isRare: true,
      run: () => openDialog(<FollowUpDialog session={session} />),
    },
    session.sandbox && {
      label: "Allowed hosts…",
      icon: ShieldCheck,
      run: () => openDialog(<HostsDialog session={session} />),
    },
    hasNodes &&
      workspace.worktree && {
        label: "Move…",
        icon: Truck,
        run: () => openDialog(<MoveDialog session={session} />),
      },
    !session.live &&
      condition !== "draft" && { label: "Start the agent", icon: Play, run: () => ensure(id) },
    session.live &&
      !working &&
      session.runtime === "acp" && {
        label: "Restart the agent",
        icon: RotateCw,
        isRare: true,
        actsAtOnce: true,
        run: () => restartAgent(id),
      },
    Boolean(session.conversation_id) &&
      !(session.live && session.runtime === "pty") && {
        label: "Take over in a terminal",
        icon: SquareTerminal,
        run: () => takeOver(id),
      },
    workspace.worktree && {
      label: "Merge…",
      icon: GitMerge,
      keys: "m",
      startsGroup: true,
      run: () => openDialog(<MergeDialog session={session} />),
    },
    workspace.worktree && {
      label: pull ? "Update the pull request…" : "Open a pull request…",
      icon: GitPullRequest,
      keys: "p",
      run: () => openDialog(<PullRequestDialog session={session} />),
    },
    Boolean(pull?.watch) && {
      label: "Stop watching",
      actsAtOnce: true,
      icon: EyeOff,
      run: () => stopWatching(session),
    },
    workspace.worktree && {
      label: "Sync…",
      icon: RefreshCw,
      keys: "s",
      run: () => openDialog(<SyncDialog session={session} />),
    },
    workspace.worktree && {
      label: "Description…",
      icon: FilePen,
      run: () => openDialog(<DescriptionDialog session={session} />),
    },
    workspace.worktree && {
      label: "Run the check",
      icon: ListChecks,
      run: () => runCheck(session),
    },
    workspace.worktree && {
      label: "Push branch",
      actsAtOnce: true,
      icon: Upload,
      run: () => push(id),
    },
    navigator.clipboard &&
      hasPath && {
        label:
          nodeOf(session) === LOCAL || session.sandbox
            ? "Copy path"
            : `Copy path on ${nodeOf(session)}`,
        icon: Copy,
        run: () => navigator.clipboard.writeText(workspace.path).then(() => toast("Path copied.")),
      },
    ...exporting,
    { label: "Rename…", icon: Pencil, run: () => openDialog(<RenameDialog session={session} />) },
    {
      label: "Archive",
      actsAtOnce: true,
      icon: Archive,
      startsGroup: true,
      run: () => archive(session),
    },
    removing,
    (working || hasRunningGoal(session)) && {
      label: hasRunningGoal(session) ? "Cancel goal" : "Interrupt",
      icon: Square,
      actsAtOnce: true,
      run: () => cancel(id),
    },
    (session.live || working || hasRunningGoal(session) || condition === "queued") && {
      label: "Stop",
      actsAtOnce: true,
      icon: CircleStop,
      isDangerous: true,
      run: () => stop(id).then(() => toast("Stopped. Every process of the run is gone.")),
    },
  ];
  const offered = all.filter((command): command is Command => Boolean(command));
  return [...offered.filter(({ isRare }) => !isRare), ...offered.filter(({ isRare }) => isRare)];
}
