import { LoaderCircle, SearchX } from "lucide-react";
import { lazy, Suspense, useEffect } from "react";
import { credential } from "../api/client";
import { ComparePage } from "../attempts/ComparePage";
import { ArchivePage } from "../board/ArchivePage";
import { Board } from "../board/Board";
import { Inbox } from "../inbox/Inbox";
import { path, type Route, useRoute } from "../lib/router";
import { useStore } from "../lib/store";
import { SchedulesPage } from "../schedules/SchedulesPage";
import { SessionPage } from "../session/SessionPage";
import { useCommands } from "../state/commands";
import { useIsOffline } from "../state/connection";
import { MergeFollowers } from "../state/merges";
import { announceChanges } from "../state/notifications";
import { RequestFollowers } from "../state/requests";
import { watchSessions } from "../state/sessions";
import { Empty } from "../ui/bits";
import { DialogOutlet } from "../ui/Dialog";
import { Toasts } from "../ui/Toasts";
import { UsagePage } from "../usage/UsagePage";
import { NAVIGATION, useSettings } from "./appCommands";
import { Boundary } from "./Boundary";
import { isDrawerOpen, PageHeader } from "./PageHeader";
import { Sidebar } from "./Sidebar";
import { SignedOut } from "./SignedOut";
import { useShortcuts } from "./useShortcuts";

const NodesPage = lazy(() => import("../nodes/NodesPage"));

export function App() {
  const token = useStore(credential);
  return token ? <SignedIn key={token.name} /> : <SignedOut />;
}

function SignedIn() {
  const route = useRoute();
  const settings = useSettings();
  useEffect(watchSessions, []);
  useEffect(announceChanges, []);
  useEffect(() => path.subscribe(() => isDrawerOpen.set(false)), []);
  useCommands("app", [...NAVIGATION, ...settings]);
  useShortcuts();
  return (
    <div className="app" data-offline={useIsOffline()}>
      <button
        type="button"
        className="button skip"
        onClick={() => document.querySelector("main")?.focus()}
      >
        Skip to the page
      </button>
      <Sidebar settings={settings} />
      <main tabIndex={-1} inert={useStore(isDrawerOpen)}>
        <ConnectionBanner />
        <Boundary key={route.page === "session" ? route.id : route.page}>
          <Page route={route} />
        </Boundary>
      </main>
      <MergeFollowers />
      <RequestFollowers />
      <DialogOutlet />
      <Toasts />
    </div>
  );
}

function ConnectionBanner() {
  if (!useIsOffline()) return null;
  return (
    <div className="banner" role="status">
      <LoaderCircle className="spin" />
      <span>
        Reconnecting to Hostler…{" "}
        <span className="desk-only">
          This page may be out of date. If Hostler was stopped, <code>hostler open</code> starts it.
        </span>
      </span>
    </div>
  );
}

function Page({ route }: { route: Route }) {
  switch (route.page) {
    case "inbox":
      return <Inbox />;
    case "board":
      return <Board />;
    case "archive":
      return <ArchivePage />;
    case "schedules":
      return <SchedulesPage />;
    case "usage":
      return <UsagePage />;
    case "nodes":
      return (
        <Suspense>
          <NodesPage />
        </Suspense>
      );
    case "attempts":
      return <ComparePage key={route.name} name={route.name} />;
    case "session":
      return <SessionPage id={route.id} tab={route.tab} at={route.at} />;
    case "missing":
      return (
        <>
          <PageHeader title="Not found" />
          <Empty icon={SearchX} title="There is no such page" />
        </>
      );
  }
}
