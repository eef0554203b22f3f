import { Shield } from "lucide-react";
import type { ApprovalPolicy } from "../api/types";
import { Picker } from "../ui/bits";

const POLICIES: { id: ApprovalPolicy; name: string }[] = [
  { id: "ask", name: "Ask first" },
  { id: "edits", name: "Allow edits" },
  { id: "all", name: "Allow all" },
  { id: "deny", name: "Deny all" },
];

interface Props {
  /** Offers the configured policy too, which is no value. */
  hasDefault?: boolean;
  value: ApprovalPolicy | undefined;
  onChange: (policy: ApprovalPolicy | undefined) => void;
}

export function PolicyPicker({ hasDefault, value, onChange }: Props) {
  const unset = hasDefault ? [{ id: "" as const, name: "Default approvals" }] : [];
  return (
    <Picker<ApprovalPolicy | "">
      label="Approvals"
      icon={Shield}
      // The arrow keys would pass through "Allow all", which answers what waits.
      isGuarded
      value={value ?? ""}
      options={[...unset, ...POLICIES]}
      onChange={(policy) => onChange(policy || undefined)}
    />
  );
}
