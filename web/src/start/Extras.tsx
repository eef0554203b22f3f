import { useState } from "react";
import { useField } from "../lib/forms";
import { Fold } from "../transcript/Fold";
import { TextArea } from "../ui/TextArea";

const NONE = { instructions: "", directories: "" };

/** A new session's instructions and further directories. */
export function useExtras(form: string) {
  const [now, set] = useField(form, "extras", NONE);
  const lines = now.directories.split("\n").map((line) => line.trim());
  const request = {
    instructions: now.instructions.trim() || null,
    add_dirs: lines.filter(Boolean),
  };
  return { now, set, request };
}

export function Extras({ extras }: { extras: ReturnType<typeof useExtras> }) {
  const { now } = extras;
  const fields = () => (
    <div className="stack">
      {/* biome-ignore lint/a11y/noLabelWithoutControl: TextArea is the control */}
      <label className="labelled">
        Instructions
        <TextArea
          className="field"
          placeholder="Added to the agent's system prompt"
          value={now.instructions}
          onChange={({ target }) => extras.set({ ...now, instructions: target.value })}
        />
      </label>
      {/* biome-ignore lint/a11y/noLabelWithoutControl: TextArea is the control */}
      <label className="labelled">
        Further directories
        <TextArea
          className="field mono"
          placeholder="One absolute path on each line"
          autoCapitalize="off"
          spellCheck={false}
          value={now.directories}
          onChange={({ target }) => extras.set({ ...now, directories: target.value })}
        />
      </label>
    </div>
  );
  // Not derived on each render: emptying a field would fold it away under the cursor.
  const [wasFilled] = useState(Boolean(now.instructions || now.directories));
  return (
    <div className="extras">
      <Fold heading="Instructions and directories" isOpen={wasFilled}>
        {fields}
      </Fold>
    </div>
  );
}
