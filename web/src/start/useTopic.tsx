import { CircleDot, GitPullRequest, MessageSquare } from "lucide-react";
import { randomId } from "../lib/format";
import { setField, useField } from "../lib/forms";
import { Picker } from "../ui/bits";

export type Source = "prompt" | "issue" | "pull_request";

const SOURCES: { id: Source; name: string }[] = [
  { id: "prompt", name: "From a prompt" },
  { id: "issue", name: "From an issue" },
  { id: "pull_request", name: "From a pull request" },
];
const ICONS = { prompt: MessageSquare, issue: CircleDot, pull_request: GitPullRequest };

const topicOf = (source: Source) => ({ source, typed: "", key: "" });

/** Switches the form to this source. */
export const chooseSource = (form: string, source: Source) =>
  setField(form, "topic", topicOf(source));

/** The issue or the pull request that a new session starts from, if any. */
export function useTopic(form: string, events: { onChange(): void; onEnter(): void }) {
  const [topic, setTopic] = useField(form, "topic", topicOf("prompt"));
  const { source, typed, key } = topic;
  // Each edit makes a new key, so that sending again after a lost answer makes no second session.
  const change = (part: Partial<typeof topic>) => {
    setTopic({ ...topic, ...part, key: randomId() });
    events.onChange();
  };
  const noun = source === "issue" ? "Issue" : "Pull request";
  return {
    source,
    isMissing: source !== "prompt" && !typed.trim(),
    request: source !== "prompt" && { [source]: typed.trim(), key },
    picker: (
      <Picker
        label="Start from"
        icon={ICONS[source]}
        value={source}
        options={SOURCES}
        onChange={(source) => change({ source })}
      />
    ),
    field: source !== "prompt" && (
      <input
        className="field"
        aria-label={noun}
        placeholder={`${noun} number or URL`}
        autoCapitalize="off"
        spellCheck={false}
        data-focus
        value={typed}
        onChange={({ target }) => change({ typed: target.value })}
        onKeyDown={({ key }) => key === "Enter" && events.onEnter()}
      />
    ),
  };
}
