import type { ComponentProps, MouseEvent } from "react";
import { Store, useStore } from "./store";

export type Tab = "chat" | "review" | "runs" | "terminal";
export type Route =
  | { page: "inbox" | "board" | "archive" | "schedules" | "usage" | "nodes" | "missing" }
  | { page: "attempts"; name: string }
  | { page: "session"; id: string; tab: Tab | null; at?: number };

export const path = new Store(location.pathname);
addEventListener("popstate", () => path.set(location.pathname));

export function navigate(to: string): void {
  if (to !== location.pathname) history.pushState(null, "", to);
  path.set(location.pathname);
}

export function sessionPath(id: string, tab?: Tab): string {
  return tab ? `/sessions/${id}/${tab}` : `/sessions/${id}`;
}

/** The chat, at the message that begins just after this cursor. */
export const messagePath = (id: string, after: number) => `/sessions/${id}/at/${after}`;

/** The comparison of the attempts that this session is one of. */
export const attemptsPath = (id: string) => `/attempts/${id}`;

export function useRoute(): Route {
  const now = useStore(path).replace(/\/$/, "");
  if (now === "") return { page: "inbox" };
  if (now === "/board") return { page: "board" };
  if (now === "/archive") return { page: "archive" };
  if (now === "/schedules") return { page: "schedules" };
  if (now === "/usage") return { page: "usage" };
  if (now === "/nodes") return { page: "nodes" };
  const [, name] = /^\/attempts\/([\w.-]+)$/.exec(now) ?? [];
  if (name) return { page: "attempts", name };
  const [, found, at] = /^\/sessions\/([\w.-]+)\/at\/(\d{1,15})$/.exec(now) ?? [];
  if (found) return { page: "session", id: found, tab: "chat", at: Number(at) };
  const [, id, tab] = /^\/sessions\/([\w.-]+)(?:\/(chat|review|runs|terminal))?$/.exec(now) ?? [];
  return id ? { page: "session", id, tab: (tab as Tab | undefined) ?? null } : { page: "missing" };
}

export function Link({ to, ...rest }: { to: string } & ComponentProps<"a">) {
  const follow = (event: MouseEvent<HTMLAnchorElement>) => {
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(to);
    rest.onClick?.(event);
  };
  return <a {...rest} href={to} onClick={follow} />;
}
