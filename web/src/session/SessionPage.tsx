import {
  Cpu,
  Ellipsis,
  FileDiff,
  GitBranch,
  MessageSquare,
  NotebookText,
  SearchX,
  SquareTerminal,
  TextCursor,
} from "lucide-react";
import { memo, useEffect, useMemo } from "react";
import { failureOf } from "../api/client";
import { useChangedFiles, useDetail, versionOf } from "../api/queries";
import type { Session } from "../api/types";
import { Composer } from "../composer/Composer";
import { openToWrite } from "../composer/focus";
import { TaskBar } from "../goals/TaskBar";
import { sentence } from "../lib/format";
import { Link, navigate, sessionPath, type Tab } from "../lib/router";
import { useStore } from "../lib/store";
import { NodeTag } from "../nodes/NodeTag";
import { PullRequestBar } from "../remotes/PullRequestBar";
import { LandButton } from "../review/LandButton";
import { Review } from "../review/Review";
import { Runs } from "../runs/Runs";
import { Terminal } from "../runs/Terminal";
import { PageHeader } from "../shell/PageHeader";
import { useCommands } from "../state/commands";
import { useHasNodes } from "../state/nodes";
import { openPullOf } from "../state/pullRequests";
import { sessions } from "../state/sessions";
import { projectName, stageOf } from "../state/stage";
import { Message } from "../text/Message";
import { Feed } from "../transcript/Feed";
import { Transcript } from "../transcript/Transcript";
import { IconButton } from "../ui/Button";
import { Empty, LineCounts } from "../ui/bits";
import { openDialog } from "../ui/Dialog";
import { Menu } from "../ui/Menu";
import { StatusIcon } from "../ui/Status";
import { Unknown } from "../ui/Unknown";
import { Activity } from "./Activity";
import { ExtrasDialog, hasExtras } from "./ExtrasDialog";
import { Progress } from "./Progress";
import { sessionCommands } from "./sessionCommands";

const TABS = {
  terminal: { label: "Terminal", icon: SquareTerminal },
  chat: { label: "Chat", icon: MessageSquare },
  review: { label: "Review", icon: FileDiff },
  runs: { label: "Runs", icon: Cpu },
};

export function SessionPage({ id, tab, at }: { id: string; tab: Tab | null; at?: number }) {
  const feed = useMemo(() => new Feed(id, at), [id, at]);
  useEffect(() => feed.open(), [feed]);
  const listed = useStore(sessions)?.find((one) => one.id === id || one.name === id);
  const detail = useDetail(id, `${versionOf(listed)} ${useStore(feed.revision)}`);
  // The listing is more recent than the detail, but only the detail has turns and runs.
  const session = useMemo(
    () => (listed ? { ...detail.data, ...listed } : detail.data),
    [listed, detail.data],
  );
  const failure = detail.error && failureOf(detail.error);
  const isGone = !listed && failure?.code === "not_found";
  if (session && !isGone) return <SessionView session={session} feed={feed} chosen={tab} />;
  return (
    <>
      <PageHeader title="Session" />
      {failure && failure.code !== "daemon_unavailable" ? (
        <Empty icon={SearchX} title="This session cannot be shown">
          <Message text={sentence(failure.message)} />
        </Empty>
      ) : (
        <Unknown error={detail.error} />
      )}
    </>
  );
}

const SessionView = memo((props: { session: Session; feed: Feed; chosen: Tab | null }) => {
  const { session, feed } = props;
  const { id, workspace } = session;
  const repo = workspace.repos[0];
  const files = useChangedFiles(session) ?? [];
  const has = {
    terminal: session.runtime === "pty" && (session.live || !session.runs?.at(-1)?.takeover),
    chat: true,
    review: Boolean(repo),
    runs: true,
  };
  const tabs = (Object.keys(TABS) as Tab[]).filter((tab) => has[tab]);
  const tab = tabs.find((one) => one === props.chosen) ?? tabs[0];
  const commands = sessionCommands(session, useHasNodes());
  useCommands("session", [
    ...commands,
    ...tabs.map((one, index) => ({
      label: `Show ${one}`,
      icon: TABS[one].icon,
      keys: String(index + 1),
      run: () => navigate(sessionPath(id, one)),
    })),
    {
      label: "Write a prompt",
      icon: TextCursor,
      keys: "i",
      run: () => openToWrite(id, "chat"),
    },
  ]);

  return (
    <>
      <PageHeader
        title={session.name}
        parent={projectName(session)}
        icon={<StatusIcon session={session} />}
      >
        <NodeTag session={session} />
        {session.agent_title && (
          <span className="agent-title clip" title={`The agent's title: ${session.agent_title}`}>
            {session.agent_title}
          </span>
        )}
        <nav className="tabs" aria-label="Views of the session">
          {tabs.map((one) => (
            <Link key={one} to={sessionPath(id, one)} aria-current={one === tab && "page"}>
              {TABS[one].label}
              {one === "review" && <LineCounts of={files} />}
            </Link>
          ))}
        </nav>
        <span className="header-facts">
          <span className="fixed">{session.agent}</span>
          {repo?.branch && <GitBranch />}
          <span className="clip">{repo?.branch}</span>
        </span>
        {hasExtras(session) && (
          <IconButton
            icon={NotebookText}
            label="Instructions and directories"
            onClick={() => openDialog(<ExtrasDialog session={session} />)}
          />
        )}
        {workspace.worktree && files.length > 0 && !session.archived_at && (
          <LandButton
            session={session}
            look={stageOf(session) === "review" && !openPullOf(session) ? "primary" : undefined}
          />
        )}
        <Menu
          label="Session actions"
          icon={Ellipsis}
          commands={commands.filter(({ isRare }) => !isRare)}
        />
      </PageHeader>
      <TaskBar session={session} />
      <PullRequestBar session={session} />
      <Progress session={session} />
      {tab === "chat" && (
        <>
          <Transcript key={feed.marked} session={session} feed={feed}>
            <Activity session={session} feed={feed} />
          </Transcript>
          {!session.archived_at && <Composer session={session} feed={feed} />}
        </>
      )}
      {tab === "review" && <Review session={session} />}
      {tab === "runs" && <Runs session={session} />}
      {tab === "terminal" && <Terminal session={session} />}
    </>
  );
});
