import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

interface Props {
  icon: LucideIcon;
  tone?: "warning" | "bad";
  children: ReactNode;
}

/** A line of a transcript that is no part of the conversation. */
export function Aside({ icon: Icon, tone, children }: Props) {
  return (
    <div className="aside" data-tone={tone}>
      <Icon />
      <span>{children}</span>
    </div>
  );
}
