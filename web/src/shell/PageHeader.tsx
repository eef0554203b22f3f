import { PanelLeft } from "lucide-react";
import { type ReactNode, useEffect } from "react";
import { Store } from "../lib/store";
import { useAttention } from "../state/attention";
import { IconButton } from "../ui/Button";

/** On a narrow screen the sidebar is a drawer. */
export const isDrawerOpen = new Store(false);

interface Props {
  title: string;
  parent?: string;
  icon?: ReactNode;
  children?: ReactNode;
}

export function PageHeader({ title, parent, icon, children }: Props) {
  const { count } = useAttention();
  useEffect(() => {
    document.title = `${count > 0 ? `(${count}) ` : ""}${title} · Hostler`;
  }, [title, count]);
  return (
    <header className="page-header">
      <IconButton
        className="phone-only drawer-button"
        icon={PanelLeft}
        label="Open the sidebar"
        data-has-news={count > 0}
        onClick={() => isDrawerOpen.set(true)}
      />
      {parent && <span className="crumb clip desk-only">{parent}</span>}
      {icon}
      <h1 className="clip">{title}</h1>
      {children}
    </header>
  );
}
