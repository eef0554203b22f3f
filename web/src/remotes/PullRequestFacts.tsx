import {
  CircleCheck,
  CircleX,
  Clock,
  CloudOff,
  Eye,
  FileDiff,
  GitMerge,
  GitPullRequest,
  GitPullRequestClosed,
  GitPullRequestDraft,
  type LucideIcon,
  MessageSquareWarning,
  Pause,
  ThumbsUp,
} from "lucide-react";
import type { PullRequest, Session, Watch } from "../api/types";
import { plural } from "../lib/format";
import { heldOf } from "../state/pullRequests";
import { hostOf } from "../ui/Address";

interface Fact {
  icon: LucideIcon;
  text: string;
  tone?: "good" | "approval" | "failed" | "merged";
  /** Said on hover. */
  reason?: string;
}

const STATES: Record<PullRequest["state"] | "draft", Fact> = {
  open: { icon: GitPullRequest, text: "open", tone: "good" },
  draft: { icon: GitPullRequestDraft, text: "draft" },
  merged: { icon: GitMerge, text: "merged", tone: "merged" },
  closed: { icon: GitPullRequestClosed, text: "closed", tone: "failed" },
};

const CHECKS: Partial<Record<PullRequest["checks"], Fact>> = {
  pending: { icon: Clock, text: "Checks pending" },
  passed: { icon: CircleCheck, text: "Checks passed", tone: "good" },
  failed: { icon: CircleX, text: "Checks failed", tone: "failed" },
};

const REVIEWS: Partial<Record<PullRequest["review"], Fact>> = {
  approved: { icon: ThumbsUp, text: "Approved", tone: "good" },
  changes_requested: { icon: FileDiff, text: "Changes requested", tone: "approval" },
};

function watchFact({ rounds, max_rounds, merge, paused }: Watch): Fact {
  const count = rounds > 0 ? ` · round ${rounds} of ${max_rounds}` : "";
  if (paused) return { icon: Pause, text: `Watch paused${count}`, tone: "approval" };
  return { icon: Eye, text: (merge ? "Merges when ready" : "Watched") + count };
}

function factsOf(pull: PullRequest | null | undefined): (Fact | null | undefined)[] {
  if (pull?.state !== "open") return [];
  const { checks, review, watch, problem } = pull;
  return [
    CHECKS[checks],
    REVIEWS[review],
    watch && watchFact(watch),
    problem && {
      icon: CloudOff,
      text: "Forge not reachable",
      tone: "approval",
      reason: problem.message,
    },
  ];
}

const classOf = ({ tone }: Fact) => (tone ? `tag is-${tone}` : "tag");

function Tag({ fact }: { fact: Fact }) {
  return (
    <span className={classOf(fact)} title={fact.reason}>
      <fact.icon /> {fact.text}
    </span>
  );
}

/** The address is the forge's, so it is a link only if it is one to the web. */
function PullRequestLink({ pull }: { pull: PullRequest }) {
  const state = STATES[pull.state === "open" && pull.draft ? "draft" : pull.state];
  const fact = { ...state, text: `#${pull.number} ${state.text}` };
  if (!hostOf(pull.url)) return <Tag fact={fact} />;
  return (
    <a
      className={classOf(fact)}
      href={pull.url}
      title={pull.url}
      target="_blank"
      rel="noopener noreferrer"
    >
      <fact.icon /> <span className="visually-hidden">Pull request</span> {fact.text}
    </a>
  );
}

/** How a session's pull request stands on the forge, and what is held from there. */
export function PullRequestFacts({ session }: { session: Session }) {
  const [pull, held] = [session.pull_request, heldOf(session).length];
  if (!pull && held === 0) return null;
  const text = `${plural(held, "comment")} held`;
  return (
    <span className="work-facts">
      {pull && <PullRequestLink pull={pull} />}
      {factsOf(pull).map((fact) => fact && <Tag key={fact.text} fact={fact} />)}
      {held > 0 && <Tag fact={{ icon: MessageSquareWarning, text, tone: "approval" }} />}
    </span>
  );
}
