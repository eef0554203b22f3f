import { Server } from "lucide-react";
import { useState } from "react";
import { isConfigured, LOCAL, useNodes } from "../state/nodes";
import { Picker } from "../ui/bits";

/** The node that a new session works on: at first `usual`, or else the default one. */
export function useNode({ usual, lacksWorktree }: { usual?: string; lacksWorktree?: boolean }) {
  const nodes = useNodes().data?.filter(isConfigured) ?? [];
  const [chosen, choose] = useState<string>();
  const wanted = lacksWorktree ? LOCAL : (chosen ?? usual);
  const found = nodes.find(({ name }) => name === wanted) ?? nodes.find((one) => one.default);
  const node = found?.name;
  return {
    node,
    picker: nodes.length > 1 && (
      <Picker
        label="Node"
        icon={Server}
        value={node ?? ""}
        options={nodes.map(({ name }) =>
          lacksWorktree && name !== LOCAL
            ? { id: name, name: `${name} (needs a worktree)`, isDisabled: true }
            : { id: name, name },
        )}
        onChange={choose}
      />
    ),
  };
}
