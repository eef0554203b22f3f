import {
  Bot,
  CircleAlert,
  CircleCheck,
  Clock,
  CloudOff,
  Columns3,
  CornerDownRight,
  Eye,
  GitMerge,
  GitPullRequest,
  GitPullRequestClosed,
  Info,
  type LucideIcon,
  MessageSquareWarning,
  Pause,
  Play,
  RefreshCw,
  RotateCw,
  Server,
  ServerOff,
  ShieldAlert,
  Target,
  TriangleAlert,
  Truck,
  Wallet,
} from "lucide-react";
import type { EventOf } from "../api/types";
import { sentence } from "../lib/format";
import { withControls } from "../lib/hints";
import { Message } from "../text/Message";
import { Aside } from "./Aside";

const LOOKS = new Map<string, { icon: LucideIcon; tone?: "warning" | "bad" }>([
  ["merged", { icon: GitMerge }],
  ["synced", { icon: RefreshCw }],
  ["pull_request", { icon: GitPullRequest }],
  ["pull_request_closed", { icon: GitPullRequestClosed, tone: "warning" }],
  ["pull_request_held_up", { icon: Clock, tone: "warning" }],
  ["comments_held", { icon: MessageSquareWarning, tone: "warning" }],
  ["watch_paused", { icon: Pause, tone: "warning" }],
  ["forge_unreachable", { icon: CloudOff, tone: "bad" }],
  ["node_unreachable", { icon: ServerOff, tone: "warning" }],
  ["node_reachable", { icon: Server }],
  ["moved", { icon: Truck }],
  ["run_forgotten", { icon: TriangleAlert, tone: "warning" }],
  ["filters_skipped", { icon: TriangleAlert, tone: "warning" }],
  ["goal_round", { icon: Target }],
  ["goal_passes_already", { icon: TriangleAlert, tone: "warning" }],
  ["goal_met", { icon: CircleCheck }],
  ["goal_exhausted", { icon: Target, tone: "bad" }],
  ["goal_stuck", { icon: Target, tone: "bad" }],
  ["goal_cancelled", { icon: Target }],
  ["goal_resumed", { icon: Play }],
  ["reviewed", { icon: Eye }],
  ["retrying", { icon: RotateCw }],
  ["attempt_picked", { icon: Columns3 }],
  ["attempts_failed", { icon: Columns3, tone: "bad" }],
  ["budget_unmeasurable", { icon: Wallet, tone: "warning" }],
  ["protects_nothing", { icon: ShieldAlert, tone: "warning" }],
  ["began_by_itself", { icon: Bot }],
  ["not_steered", { icon: CornerDownRight }],
  ["policy_unenforced", { icon: ShieldAlert, tone: "warning" }],
  ["empty_turn", { icon: TriangleAlert, tone: "warning" }],
  ["agent_warning", { icon: TriangleAlert, tone: "warning" }],
  ["agent_error", { icon: CircleAlert, tone: "bad" }],
]);

export function Notice({ event: { code, message } }: { event: EventOf<"notice"> }) {
  const look = LOOKS.get(code) ?? { icon: Info };
  if (code === "began_by_itself") {
    return (
      <div className="own-turn">
        <Aside {...look}>{sentence(message)}</Aside>
      </div>
    );
  }
  return (
    <Aside {...look}>
      {/* The agent's words are marked as its own, so that they cannot pass for Hostler's. */}
      {code.startsWith("agent_") ? (
        `Agent: ${message}`
      ) : (
        <Message text={sentence(withControls(message))} />
      )}
    </Aside>
  );
}
