import {
  ArrowRightLeft,
  Brain,
  FileText,
  Globe,
  LoaderCircle,
  type LucideIcon,
  Pencil,
  Search,
  SquareTerminal,
  Trash2,
  Wrench,
} from "lucide-react";
import { useMemo } from "react";
import type { Tool } from "../api/types";
import { revealed } from "../lib/format";
import { DiffView } from "../text/DiffView";
import { Output } from "../text/Output";
import { countLines, hunksBetween } from "../text/patch";
import { LineCounts } from "../ui/bits";
import { Fold } from "./Fold";

/** A change of no more lines than this is shown unasked. */
const SMALL_DIFF_LINES = 16;

const ICONS: Record<string, LucideIcon> = {
  read: FileText,
  edit: Pencil,
  delete: Trash2,
  move: ArrowRightLeft,
  search: Search,
  execute: SquareTerminal,
  think: Brain,
  fetch: Globe,
};

export const iconOf = (tool: Tool) => ICONS[tool.kind ?? ""] ?? Wrench;
export const titleOf = (tool: Tool, root: string) => within(root, tool.title?.trim() || "A tool");

const within = (root: string, text: string) => text.replaceAll(`${root}/`, "");
const asText = (value: unknown) =>
  typeof value === "string" ? value : JSON.stringify(value, null, 2);
const isBlank = (value: unknown) => value == null || ["", "{}"].includes(asText(value));

/** The arguments, with a shell command first and as it would be typed. Nothing is left out. */
function inputOf({ input }: Tool): string {
  if (isBlank(input)) return "";
  const { command, ...rest } = input as Record<string, unknown>;
  if (typeof command !== "string") return asText(input);
  const others = Object.entries(rest).map(([name, value]) => `\n${name}: ${asText(value)}`);
  return `$ ${command}${others.join("")}`;
}

/** Lines that end in CRLF are not marked. */
const revealedLines = (text: string) => revealed(text.replaceAll("\r\n", "\n"));

/** For a person who is to approve it: nothing in its content can hide the rest. */
export function withNothingHidden(tool: Tool): Tool {
  const content = tool.content?.map((part) => {
    if (part.type === "text") return { ...part, text: revealedLines(part.text) };
    if (part.type !== "diff") return part;
    const old_text = part.old_text && revealedLines(part.old_text);
    return { ...part, old_text, new_text: revealedLines(part.new_text) };
  });
  return { ...tool, content, locations: tool.locations?.map(revealed) };
}

function useDiffs({ content }: Tool) {
  return useMemo(
    () =>
      (content ?? []).flatMap((part) => {
        if (part.type !== "diff") return [];
        const hunks = hunksBetween(part.old_text ?? "", part.new_text);
        return [{ path: part.path, hunks, ...countLines(hunks) }];
      }),
    [content],
  );
}

interface Props {
  tool: Tool;
  /** The workspace's path, which is left out of the paths in it. */
  root: string;
}

export function ToolBody({ tool, root }: Props) {
  const diffs = useDiffs(tool);
  const parts = (tool.content ?? []).flatMap((part) =>
    part.type === "diff" ? [] : [part.type === "text" ? part.text : asText(part.value)],
  );
  const rawOutput = diffs.length > 0 || isBlank(tool.output) ? "" : asText(tool.output);
  // Some agents wrap output in a Markdown fence.
  const output = parts.join("\n").replace(/^```\w*\n(.*)\n```\s*$/s, "$1") || rawOutput;
  const input = diffs.length > 0 && tool.kind === "edit" ? "" : inputOf(tool);
  const places = input || output || diffs.length > 0 ? [] : (tool.locations ?? []);
  return (
    <div className="tool-body">
      {input && (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
        <pre className="output tool-input" tabIndex={0}>
          {revealed(input)}
        </pre>
      )}
      {places.length > 0 && <Output text={within(root, places.join("\n"))} label="Paths" />}
      {diffs.map(({ path, hunks }, index) => (
        <div key={index}>
          {(diffs.length > 1 || !titleOf(tool, root).endsWith(` ${within(root, path)}`)) && (
            <div className="tool-path">{revealed(within(root, path))}</div>
          )}
          <DiffView path={path} hunks={hunks} />
        </div>
      ))}
      {output && <Output text={output} label="Output" isLive={tool.kind === "execute"} />}
    </div>
  );
}

export function ToolCall({ tool, root, isTurnOver }: Props & { isTurnOver: boolean }) {
  const diffs = useDiffs(tool);
  const isUnfinished = tool.status === "pending" || tool.status === "in_progress";
  const isRunning = tool.status === "in_progress" && !isTurnOver;
  const changed = diffs.reduce((sum, { added, removed }) => sum + added + removed, 0);
  const isSmallEdit = tool.status === "completed" && changed > 0 && changed <= SMALL_DIFF_LINES;
  const hasContent = Boolean(tool.content?.length);
  const hasBody = hasContent || !isBlank(tool.input) || !isBlank(tool.output);
  const Icon = iconOf(tool);
  const heading = (
    <>
      {isRunning ? <LoaderCircle className="spin" /> : <Icon />}
      <span className={tool.kind === "execute" ? "clip mono" : "clip"}>{titleOf(tool, root)}</span>
      <LineCounts of={diffs} />
      {tool.status === "failed" && <span className="note bad">Failed</span>}
      {isUnfinished && isTurnOver && <span className="note">Unfinished</span>}
    </>
  );
  return (
    <Fold heading={heading} isOpen={isSmallEdit || (isRunning && hasContent)}>
      {hasBody && (() => <ToolBody tool={tool} root={root} />)}
    </Fold>
  );
}
