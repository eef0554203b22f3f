// The daemon's hints name commands of the CLI. Here they name the control that does the same.

/** By what follows `hostler`. The first match wins. A command with no control here is left as it is. */
const CONTROLS: [RegExp, string][] = [
  [/^(merge|check) .*--fix$/, "“Have the agent fix it”"],
  [/^(sync|pr) .*--fix$/, "“Have the agent resolve it”"],
  [/^sync .*--undo$/, "“Undo last sync”"],
  [/^send \S+( PROMPT)?$/, "a prompt"],
  [/^send .*--fresh\b/, "“Continue in this workspace” in the palette"],
  [/^retry .*--at /, "“Retry later”"],
  [/^rm .*--force$/, "“Remove it with its unmerged work”"],
  [/^prune --force$/, "“Delete unmerged work too”"],
  [/^send .*--until /, "“Goal and budget”"],
  [/^goal .*--resume$/, "“Resume” in “Goal”"],
  [/^needs .*--none$/, "“Stop waiting”"],
  [/^rewind .*--keep-files$/, "“Leave the files as they are”"],
  [/^describe\b/, "“Description”"],
  [/^hosts\b/, "“Allowed hosts”"],
  [/^move\b/, "“Move”"],
  [/^nodes check\b/, "“Check” in Nodes"],
  [/^nodes give-up\b/, "“Give up” in Nodes"],
  [/^ops cancel\b/, "“Cancel” under “In progress”"],
  [/^schedule pause\b/, "“Pause” in Schedules"],
  [/^schedule rm\b/, "“Delete” in Schedules"],
  [/^schedule ls$/, "Schedules"],
  [/^service stop\b/, "“Stop” in Runs"],
  // Any other flag asks for more than the control does.
  [/ --/, ""],
  [/^(approve|deny|answer|comments)\b/, "Needs you"],
  [/^archive\b/, "“Archive”"],
  [/^attach\b/, "the Terminal tab"],
  [/^budget\b/, "“Usage and budget”"],
  [/^cancel\b/, "“Interrupt”"],
  [/^diff\b/, "Review"],
  [/^fork\b/, "“Fork”"],
  [/^handoff\b/, "“Hand off”"],
  [/^logs\b/, "the Chat tab"],
  [/^merge\b/, "“Merge”"],
  [/^pick\b/, "“Pick”"],
  [/^pr\b/, "“Pull request”"],
  [/^prune$/, "“Delete for good” in Archive"],
  [/^ps\b/, "the Runs tab"],
  [/^restore ./, "“Restore”"],
  [/^retry\b/, "“Retry”"],
  [/^start\b/, "“Start”"],
  [/^stop\b/, "“Stop”"],
  [/^sync\b/, "“Sync”"],
  [/^takeover\b/, "“Take over in a terminal”"],
];

/** A page shows by itself what these commands wait for or list. */
const NEEDLESS =
  /(^|; |, and )`hostler (wait|ls|ops|ops wait)\b(?! cancel)[^`]*` (waits|lists|follows)[^;,]*/g;

/** With no name, `restore` mends a worktree, unless the hint is about an archived session. */
const REPAIR = /`hostler restore`(?! brings)/g;

export function withControls(text: string): string {
  return text
    .replace(NEEDLESS, "")
    .replace(REPAIR, "“Repair”")
    .replace(/^(; (then )?|, and )/, "")
    .replace(/(?:a (?:new|plain) )?`hostler ([^`]+)`/g, (whole, command: string) => {
      return CONTROLS.find(([pattern]) => pattern.test(command))?.[1] || whole;
    });
}
