import {
  Archive,
  ArrowDown,
  ArrowUp,
  Bell,
  BellOff,
  CalendarClock,
  CalendarPlus,
  ChartColumn,
  CircleDot,
  GitPullRequest,
  Import,
  Inbox,
  Keyboard,
  LogOut,
  Moon,
  Search,
  Server,
  Smartphone,
  SquareKanban,
  SquarePen,
  Sun,
  SunMoon,
} from "lucide-react";
import { clearMergedCommands } from "../board/ClearMergedDialog";
import { severalCommands } from "../board/SeveralDialog";
import { navigate } from "../lib/router";
import { useStore } from "../lib/store";
import { openNewSchedule } from "../schedules/SchedulesPage";
import { ImportDialog } from "../start/ImportDialog";
import { openNewSession, openNewSessionFrom } from "../start/NewSession";
import type { Command } from "../state/commands";
import { toggleNotifications, wantsNotifications } from "../state/notifications";
import { signOut } from "../state/signIn";
import { theme } from "../state/theme";
import { openDialog } from "../ui/Dialog";
import { PhoneDialog } from "./PhoneDialog";
import { ShortcutsDialog } from "./ShortcutsDialog";

function stepSession(step: number): void {
  const rows = [...document.querySelectorAll<HTMLElement>(".tree a")];
  const now = rows.findIndex((row) => row.getAttribute("aria-current") === "page");
  const next = rows.at(now < 0 ? Math.min(step, 0) : (now + step) % rows.length);
  next?.click();
  next?.scrollIntoView({ block: "nearest" });
}

const focusSearch = () => document.querySelector<HTMLElement>(".search input")?.focus();

export const NAVIGATION: Command[] = [
  { label: "New session", icon: SquarePen, keys: "c", run: openNewSession },
  { label: "Start from an issue…", icon: CircleDot, run: () => openNewSessionFrom("issue") },
  {
    label: "Start from a pull request…",
    icon: GitPullRequest,
    run: () => openNewSessionFrom("pull_request"),
  },
  { label: "Import a conversation…", icon: Import, run: () => openDialog(<ImportDialog />) },
  { label: "New schedule…", icon: CalendarPlus, run: openNewSchedule },
  { label: "Go to Needs you", icon: Inbox, keys: "g i", run: () => navigate("/") },
  { label: "Go to the board", icon: SquareKanban, keys: "g b", run: () => navigate("/board") },
  { label: "Go to schedules", icon: CalendarClock, keys: "g s", run: () => navigate("/schedules") },
  { label: "Go to usage", icon: ChartColumn, keys: "g u", run: () => navigate("/usage") },
  { label: "Go to nodes", icon: Server, keys: "g n", run: () => navigate("/nodes") },
  { label: "Go to the archive", icon: Archive, keys: "g a", run: () => navigate("/archive") },
  { label: "Search sessions", icon: Search, keys: "/", run: focusSearch },
  { label: "Next session", icon: ArrowDown, keys: "]", run: () => stepSession(1) },
  { label: "Previous session", icon: ArrowUp, keys: "[", run: () => stepSession(-1) },
  ...severalCommands(),
  ...clearMergedCommands(),
];

const THEMES = [
  { id: "light", label: "Light theme", icon: Sun },
  { id: "dark", label: "Dark theme", icon: Moon },
  { id: "system", label: "System theme", icon: SunMoon },
] as const;

export function useSettings(): Command[] {
  const [notifies, current] = [useStore(wantsNotifications), useStore(theme)];
  const others = THEMES.filter(({ id }) => id !== current);
  return [
    ...others.map(({ id, label, icon }) => ({ label, icon, run: () => theme.set(id) })),
    {
      label: notifies ? "Turn notifications off" : "Turn notifications on",
      icon: notifies ? BellOff : Bell,
      startsGroup: true,
      run: toggleNotifications,
    },
    { label: "Sign in a phone…", icon: Smartphone, run: () => openDialog(<PhoneDialog />) },
    {
      label: "Keyboard shortcuts",
      icon: Keyboard,
      keys: "?",
      run: () => openDialog(<ShortcutsDialog />),
    },
    { label: "Sign out", actsAtOnce: true, icon: LogOut, startsGroup: true, run: signOut },
  ];
}
