import { Bot, LoaderCircle } from "lucide-react";
import { memo } from "react";
import type { Tool } from "../api/types";
import { plural } from "../lib/format";
import { Markdown } from "../text/Markdown";
import { Output } from "../text/Output";
import { PIECE_CHARS } from "./entries";
import { Fold } from "./Fold";
import type { CallRow } from "./rows";
import { ToolCall, titleOf } from "./ToolCall";

/** What a sub-agent says is parsed again as it grows, so more than this is shown as plain text. */
const MARKDOWN_CHARS = 4 * PIECE_CHARS;

interface Props {
  row: CallRow;
  root: string;
  isTurnOver: boolean;
  isNested?: boolean;
}

/** A tool call, or a sub-agent with the calls that it makes. */
export const Call = memo((props: Props) => {
  const { row, root, isTurnOver } = props;
  if (row.tool.subagent) return <Subagent {...props} />;
  return <ToolCall tool={row.tool} root={root} isTurnOver={isTurnOver} />;
});

function taskOf({ input }: Tool): string {
  if (input === undefined || input === null) return "";
  const prompt = typeof input === "object" && "prompt" in input ? input.prompt : input;
  return typeof prompt === "string" ? prompt : JSON.stringify(input, null, 2);
}

function Subagent({ row: { tool, calls = [] }, root, isTurnOver, isNested }: Props) {
  const isUnfinished = tool.status === "pending" || tool.status === "in_progress";
  const isRunning = isUnfinished && !isTurnOver;
  const task = taskOf(tool);
  const said = tool.content
    ?.flatMap((part) => (part.type === "text" ? [part.text] : []))
    .join("\n");
  const heading = (
    <>
      {isRunning ? <LoaderCircle className="spin" /> : <Bot />}
      <span className="clip">{titleOf(tool, root)}</span>
      <span className="note">
        Sub-agent{calls.length > 0 && ` · ${plural(calls.length, "call")}`}
      </span>
      {tool.status === "failed" && <span className="note bad">Failed</span>}
      {isUnfinished && isTurnOver && <span className="note">Unfinished</span>}
    </>
  );
  const body = () => (
    // biome-ignore lint/a11y/useSemanticElements: a fieldset is for controls
    <div className="subagent" role="group" aria-label={titleOf(tool, root)}>
      {task && <Output text={task} label="Task" />}
      {calls.map((call) => (
        <Call key={call.position} row={call} root={root} isTurnOver={isTurnOver} isNested />
      ))}
      {said && said.length <= MARKDOWN_CHARS && <Markdown text={said} />}
      {said && said.length > MARKDOWN_CHARS && <Output text={said} label="What it says" isLive />}
    </div>
  );
  return (
    <Fold heading={heading} isOpen={isRunning && !isNested}>
      {Boolean(task || said || calls.length > 0) && body}
    </Fold>
  );
}
