// The terminals that this page has shown. They outlive their components, and so keep their scrollback.

import type { Terminal } from "@xterm/xterm";
import { credential } from "../api/client";
import { createXterm } from "./createXterm";
import { TerminalLink } from "./TerminalLink";

export { loadFont } from "./createXterm";

/** Each holds a socket and its scrollback. The one that was shown longest ago goes first. */
const MAX_VIEWERS = 6;

export interface Viewer {
  element: HTMLElement;
  terminal: Terminal;
  link: TerminalLink;
  dispose(): void;
}

const viewers = new Map<string, Viewer>();

function keepLatest(count: number): void {
  for (const [session, viewer] of viewers) {
    if (viewers.size <= count) return;
    viewer.link.dispose();
    viewer.dispose();
    viewers.delete(session);
  }
}

credential.subscribe(() => credential.get() || keepLatest(0));

/** Puts the session's terminal into `frame`. */
export function showViewer(session: string, frame: HTMLElement): Viewer {
  let viewer = viewers.get(session);
  const element = viewer?.element ?? document.createElement("div");
  frame.replaceChildren(element);
  if (!viewer) {
    const { terminal, dispose } = createXterm(element);
    viewer = { element, terminal, dispose, link: new TerminalLink(terminal, session) };
  }
  viewers.delete(session);
  viewers.set(session, viewer);
  keepLatest(MAX_VIEWERS);
  return viewer;
}
