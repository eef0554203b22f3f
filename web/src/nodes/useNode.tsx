import { Server } from "lucide-react";
import { useField } from "../lib/forms";
import { isConfigured, LOCAL, SANDBOX, useNodes } from "../state/nodes";
import { Checkbox, Picker } from "../ui/bits";
import { Input } from "../ui/Input";

/** The node that a new session works on: at first `usual`, or else the default one. */
export function useNode(
  form: string,
  { usual, lacksWorktree }: { usual?: string; lacksWorktree?: boolean },
) {
  const listed = useNodes().data;
  const all = listed?.filter(isConfigured) ?? [];
  const nodes = all.filter(({ name }) => name !== SANDBOX);
  const [chosen, choose] = useField<string | undefined>(form, "node", undefined);
  const [confines, confine] = useField<boolean | undefined>(form, "sandbox", undefined);
  const isUsuallyConfined =
    usual === SANDBOX || all.some((one) => one.default && one.name === SANDBOX);
  const isConfined = !lacksWorktree && (confines ?? isUsuallyConfined);
  const wanted = lacksWorktree ? LOCAL : (chosen ?? usual);
  const found =
    nodes.find(({ name }) => name === wanted) ?? nodes.find((one) => one.default) ?? nodes[0];
  const node = isConfined ? SANDBOX : listed ? found?.name : wanted;
  const [hosts, setHosts] = useField(form, "hosts", "");
  return {
    node,
    request: { node, allow_hosts: isConfined ? hosts.split(/[\s,]+/).filter(Boolean) : [] },
    hostsField: isConfined && (
      <Input
        label="Further hosts that the sandbox may reach"
        placeholder="e.g. github.com, db.example.com:5432"
        value={hosts}
        onChange={setHosts}
      />
    ),
    picker: (
      <>
        {nodes.length > 1 && !isConfined && (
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
        )}
        {lacksWorktree ? (
          isUsuallyConfined && (
            <span className="tag is-approval">No sandbox without a worktree</span>
          )
        ) : (
          <Checkbox label="Sandbox" value={isConfined} onChange={confine} />
        )}
      </>
    ),
  };
}
