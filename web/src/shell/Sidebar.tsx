import {
  Archive,
  CalendarClock,
  ChartColumn,
  Command as CommandIcon,
  Inbox,
  Search,
  Server,
  Settings2,
  SquareKanban,
  SquarePen,
  TextSearch,
} from "lucide-react";
import { useState } from "react";
import { bestFirst } from "../lib/rank";
import { Link, navigate, sessionPath, useRoute } from "../lib/router";
import { useStore } from "../lib/store";
import { openNewSession } from "../start/NewSession";
import { useAttention } from "../state/attention";
import type { Command } from "../state/commands";
import { connection } from "../state/connection";
import { useHasNodes } from "../state/nodes";
import { sessions } from "../state/sessions";
import { matches } from "../state/stage";
import { IconButton } from "../ui/Button";
import { Keys } from "../ui/bits";
import { Menu } from "../ui/Menu";
import { Operations } from "./Operations";
import { isDrawerOpen } from "./PageHeader";
import { openPalette } from "./Palette";
import { SessionTree } from "./SessionTree";

const PAGES = [
  { page: "inbox", to: "/", label: "Needs you", icon: Inbox },
  { page: "board", to: "/board", label: "Board", icon: SquareKanban },
  { page: "schedules", to: "/schedules", label: "Schedules", icon: CalendarClock },
  { page: "usage", to: "/usage", label: "Usage", icon: ChartColumn },
  { page: "nodes", to: "/nodes", label: "Nodes", icon: Server },
  { page: "archive", to: "/archive", label: "Archive", icon: Archive },
];

const closeDrawer = () => isDrawerOpen.set(false);

function openBestMatch(search: string): void {
  const found = sessions.get()?.filter((session) => matches(session, search)) ?? [];
  const [best] = bestFirst(found, search);
  if (best) navigate(sessionPath(best.id));
  else openPalette(search);
  closeDrawer();
}

export function Sidebar({ settings }: { settings: Command[] }) {
  const route = useRoute();
  const { count, urgent } = useAttention();
  const hasNodes = useHasNodes();
  const [search, setSearch] = useState("");
  const [isOpen, state] = [useStore(isDrawerOpen), useStore(connection)];
  return (
    <>
      {isOpen && (
        <button
          type="button"
          className="scrim"
          aria-label="Close the sidebar"
          onClick={closeDrawer}
        />
      )}
      <aside
        className="sidebar"
        data-open={isOpen}
        onKeyDown={({ key }) => key === "Escape" && closeDrawer()}
      >
        <div className="brand">
          <img src="/icon.svg" alt="" />
          <span className="grow">Hostler</span>
          <IconButton icon={CommandIcon} label="Command palette" onClick={() => openPalette()} />
          <IconButton
            className="raised"
            icon={SquarePen}
            label="New session"
            onClick={openNewSession}
          />
        </div>
        <nav aria-label="Pages">
          {PAGES.filter(({ page }) => page !== "nodes" || hasNodes).map(
            ({ page, to, label, icon: Icon }) => (
              <Link
                key={page}
                className="nav-row"
                to={to}
                aria-current={route.page === page && "page"}
                onClick={closeDrawer}
              >
                <Icon />
                <span className="grow">{label}</span>
                {page === "inbox" && count > 0 && (
                  <span className="count" data-urgent={urgent > 0}>
                    {count}
                  </span>
                )}
              </Link>
            ),
          )}
        </nav>
        <label className="nav-row search">
          <Search />
          <input
            type="search"
            aria-label="Search sessions"
            placeholder="Search"
            value={search}
            onChange={(event) => setSearch(event.target.value)}
            onKeyDown={({ key, currentTarget }) => {
              if (key === "Enter") openBestMatch(search);
              if (key !== "Enter" && key !== "Escape") return;
              setSearch("");
              currentTarget.blur();
            }}
          />
          <Keys keys="/" />
        </label>
        {search.trim() && (
          <button type="button" className="nav-row" onClick={() => openPalette(search)}>
            <TextSearch /> Search transcripts
          </button>
        )}
        <SessionTree
          search={search}
          current={route.page === "session" ? route.id : null}
          onPick={closeDrawer}
        />
        <Operations />
        <div className="sidebar-foot">
          <span className="dot" data-state={state} />
          <span className="faint grow">{state === "live" ? "Connected" : "Connecting…"}</span>
          <Menu label="Settings" icon={Settings2} commands={settings} />
        </div>
      </aside>
    </>
  );
}
