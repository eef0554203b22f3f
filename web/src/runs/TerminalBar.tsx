import { LoaderCircle, Play } from "lucide-react";
import type { MouseEvent } from "react";
import type { Session } from "../api/types";
import { useStore } from "../lib/store";
import { ensure } from "../session/actions";
import { Button } from "../ui/Button";
import type { Viewer } from "./viewers";

/** The keys that a phone's keyboard lacks. */
const KEYS = { Esc: "\x1b", Tab: "\t", "^C": "\x03" };
const ARROWS = { "↑": "A", "↓": "B", "←": "D", "→": "C" };

const CONNECTING = {
  none: "Connecting…",
  waiting: "Connecting… What you typed will be sent.",
  dropped: "Connecting… What you typed was too long to keep.",
};

/** A phone hides its keyboard when the terminal loses the focus. */
const keepFocus = (event: MouseEvent) => event.preventDefault();

/** Under the terminal: the state of its connection, and the keys for a touch screen. */
export function TerminalBar({ session, viewer }: { session: Session; viewer: Viewer }) {
  const { terminal, link } = viewer;
  const { phase, input } = useStore(link.state);
  if (!session.live || phase === "ended") return <Ended session={session} />;
  if (phase === "connecting") {
    return (
      <div className="toolbar terminal-bar">
        <LoaderCircle className="spin" />
        <span className="muted grow" role="status">
          {CONNECTING[input]}
        </span>
        {input === "waiting" && (
          <Button look="quiet" onMouseDown={keepFocus} onClick={() => link.discardInput()}>
            Discard
          </Button>
        )}
      </div>
    );
  }
  // Programs such as `less` switch to application cursor mode, and ignore the other form.
  const arrow = (letter: string) =>
    `\x1b${terminal.modes.applicationCursorKeysMode ? "O" : "["}${letter}`;
  const keys = [
    ...Object.entries(KEYS).map(([label, text]) => ({ label, text: () => text })),
    ...Object.entries(ARROWS).map(([label, letter]) => ({ label, text: () => arrow(letter) })),
  ];
  return (
    <div className="toolbar terminal-bar">
      <span className="faint terminal-hint">Shift+Esc leaves the terminal</span>
      {keys.map(({ label, text }) => (
        <Button
          key={label}
          className="terminal-key"
          onMouseDown={keepFocus}
          onClick={() => terminal.input(text())}
        >
          {label}
        </Button>
      ))}
    </div>
  );
}

function Ended({ session: { id, archived_at, runs } }: { session: Session }) {
  const status = runs?.at(-1)?.exit_code;
  return (
    <div className="toolbar terminal-bar">
      <span className="muted grow" role="status">
        The program is not running.{" "}
        {status != null && (
          <span className={status ? "bad" : undefined}>It exited with status {status}.</span>
        )}
      </span>
      <Button icon={Play} disabled={Boolean(archived_at)} onClick={() => ensure(id)}>
        Start
      </Button>
    </div>
  );
}
