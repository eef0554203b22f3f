import { useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { api, data, failureOf } from "../api/client";
import type { Failure, Session } from "../api/types";
import { plainOutput } from "../lib/format";
import { hasKeyboard } from "../lib/keys";
import { useStore } from "../lib/store";
import { Problem } from "../ui/Problem";
import { TerminalBar } from "./TerminalBar";
import type { Viewer } from "./viewers";

const LAST_EVENTS = 50;

export function Terminal({ session }: { session: Session }) {
  const { id, live } = session;
  const frame = useRef<HTMLDivElement>(null);
  const earlyKeys = useRef<HTMLTextAreaElement>(null);
  const [viewer, setViewer] = useState<Viewer>();
  const [failure, setFailure] = useState<Failure>();
  useEffect(() => {
    let isCurrent = true;
    const load = async () => {
      const { loadFont, showViewer } = await import("./viewers");
      await loadFont();
      if (isCurrent && frame.current) setViewer(showViewer(id, frame.current));
    };
    load().catch((error) => setFailure(failureOf(error)));
    return () => {
      isCurrent = false;
    };
  }, [id]);
  useEffect(() => {
    if (!viewer) return;
    viewer.link.show(live);
    const early = earlyKeys.current;
    if (early?.value) viewer.terminal.input(early.value.replaceAll("\n", "\r"));
    if (early) early.value = "";
    if (live && hasKeyboard()) viewer.terminal.focus();
    if (early) early.hidden = true;
    return () => viewer.link.hide();
  }, [viewer, live]);

  return (
    <>
      {failure && <Problem failure={failure} />}
      <div className="terminal-frame">
        {/* Until xterm.js has loaded, this takes the keys. They would otherwise be shortcuts. */}
        <textarea
          ref={earlyKeys}
          className="early-keys"
          aria-label="Keys for the terminal"
          // biome-ignore lint/a11y/noAutofocus: the terminal takes the focus too
          autoFocus={live && hasKeyboard()}
          onKeyDown={({ key, ctrlKey, currentTarget }) => {
            if (ctrlKey && key === "c") currentTarget.value = "";
          }}
        />
        <div ref={frame} />
      </div>
      {viewer ? (
        <>
          <LastOutput id={id} viewer={viewer} />
          <TerminalBar session={session} viewer={viewer} />
        </>
      ) : (
        <div className="toolbar terminal-bar muted">{!failure && "Loading the terminal…"}</div>
      )}
    </>
  );
}

/** The daemon keeps no screen of a run that has ended, so its text comes from the transcript. */
function LastOutput({ id, viewer: { terminal, link } }: { id: string; viewer: Viewer }) {
  const isNeeded = useStore(link.state).phase === "ended" && !link.hasDrawn;
  const params = { path: { id }, query: { limit: LAST_EVENTS } };
  const { data: events } = useQuery({
    queryKey: ["last-output", id],
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/tail", { params, signal })),
    select: ({ items }) => items,
    enabled: isNeeded,
  });
  useEffect(() => {
    if (!events || !isNeeded || link.hasDrawn) return;
    const ofLastRun = events.slice(events.findLastIndex(({ kind }) => kind === "run_started") + 1);
    const text = ofLastRun.map((event) => (event.kind === "text" ? event.text : "")).join("");
    terminal.reset();
    terminal.write(plainOutput(text).replaceAll("\n", "\r\n"));
  }, [events, isNeeded, terminal, link]);
  return null;
}
