import "@xterm/xterm/css/xterm.css";
import { FitAddon } from "@xterm/addon-fit";
import { Terminal as Xterm } from "@xterm/xterm";
import { Play } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import type { Session } from "../api/types";
import { hasKeyboard } from "../lib/keys";
import { ensure } from "../session/actions";
import { Button } from "../ui/Button";
import { connectTerminal } from "./connectTerminal";
import { redirectInlineStyles } from "./inlineStyles";

const FONT = '"JetBrains Mono", ui-monospace, monospace';

/** Dark in both themes, since programs choose their colours for a dark screen. */
const THEME = {
  background: "#0e0e10",
  foreground: "#dedee3",
  cursor: "#a5abff",
  selectionBackground: "#4f56d366",
  red: "#ff8585",
  green: "#62cf8f",
  yellow: "#eab958",
  blue: "#7fb2ff",
  magenta: "#c3a1ff",
  cyan: "#66cfd6",
};

/** The keys that a phone's keyboard lacks. */
const EXTRA_KEYS = {
  Esc: "\x1b",
  Tab: "\t",
  "^C": "\x03",
  "↑": "\x1b[A",
  "↓": "\x1b[B",
  "←": "\x1b[D",
  "→": "\x1b[C",
};

function mount(element: HTMLElement) {
  const release = redirectInlineStyles();
  const terminal = new Xterm({
    fontFamily: FONT,
    fontSize: 13,
    lineHeight: 1.2,
    minimumContrastRatio: 4.5,
    scrollback: 5000,
    theme: THEME,
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(element);
  // Tab belongs to the program, so the keyboard needs another way out.
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => {
    if (key !== "Escape" || !shiftKey) return true;
    terminal.blur();
    return false;
  });
  fit.fit();
  const observer = new ResizeObserver(() => fit.fit());
  observer.observe(element);
  const unmount = () => {
    observer.disconnect();
    terminal.dispose();
    release();
  };
  return { terminal, unmount };
}

export default function Terminal({
  session: { id, live, runs, archived_at },
}: {
  session: Session;
}) {
  const run = live ? runs?.at(-1)?.number : undefined;
  const element = useRef<HTMLDivElement>(null);
  const [terminal, setTerminal] = useState<Xterm>();
  useEffect(() => {
    let mounted: ReturnType<typeof mount> | undefined;
    // Cells are measured once, so the font has to be there first.
    const show = () => {
      mounted = element.current ? mount(element.current) : undefined;
      setTerminal(mounted?.terminal);
    };
    const shown = document.fonts.load(`13px ${FONT}`).then(show, show);
    return () => void shown.then(() => mounted?.unmount());
  }, []);
  useEffect(() => {
    if (!terminal || !run) return;
    if (hasKeyboard()) terminal.focus();
    return connectTerminal(terminal, id);
  }, [terminal, id, run]);

  return (
    <>
      <div className="terminal-frame">
        <div ref={element} />
      </div>
      <div className="toolbar terminal-bar">
        {live ? (
          <>
            <span className="faint desk-only">Shift+Esc leaves the terminal</span>
            {Object.entries(EXTRA_KEYS).map(([label, input]) => (
              <Button
                key={label}
                className="phone-only grow"
                onMouseDown={(event) => event.preventDefault()}
                onClick={() => terminal?.input(input)}
              >
                {label}
              </Button>
            ))}
          </>
        ) : (
          <>
            <span className="muted grow">The program is not running.</span>
            <Button icon={Play} disabled={Boolean(archived_at)} onClick={() => ensure(id)}>
              Start
            </Button>
          </>
        )}
      </div>
    </>
  );
}
