import { useState } from "react";
import { saved } from "../lib/saved";
import { useStore } from "../lib/store";
import { Fold } from "../transcript/Fold";
import { TextArea } from "../ui/TextArea";

const NONE = { instructions: "", directories: "" };

/** Kept until the session is created, as its prompt is. */
const extras = saved("extras.new", NONE);

export const clearExtras = () => extras.set(NONE);

/** The part of a new session's request that `Extras` fills in. */
export function extrasToSend() {
  const { instructions, directories } = extras.get();
  const lines = directories.split("\n").map((line) => line.trim());
  return { instructions: instructions.trim() || null, add_dirs: lines.filter(Boolean) };
}

export function Extras() {
  const now = useStore(extras);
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
