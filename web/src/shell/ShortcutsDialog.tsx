import { MOD } from "../lib/keys";
import { Keys } from "../ui/bits";
import { Dialog } from "../ui/Dialog";

const SHORTCUTS = {
  Anywhere: {
    "Command palette": `${MOD} k`,
    "New session": "c",
    "Search sessions": "/",
    "Go to Needs you": "g i",
    "Go to the board": "g b",
    "Go to schedules": "g s",
    "Go to usage": "g u",
    "Go to nodes": "g n",
    "Go to the archive": "g a",
    "Previous or next session": "[ ]",
  },
  "Needs you": {
    "Next or previous item": "j k",
    "Allow or deny": "a d",
    "Accept or dismiss a held comment": "a d",
    "Review or merge": "v m",
    "Pull request": "p",
    Reply: "i",
    "Send the answer to a question": `${MOD} ↵`,
    "Retry, resume, or raise a budget": "r",
    Dismiss: "e",
  },
  "A session": {
    "Switch view": "1 2 3 4",
    "Write a prompt": "i",
    "Go to an approval": "j",
    "Allow or deny it": "a d",
    Merge: "m",
    "Pull request": "p",
    Sync: "s",
  },
  "The composer": {
    "Send or queue": "↵",
    "New line": "Shift ↵",
    "Steer the running turn": "Alt ↵",
    "Interrupt and send": `${MOD} ↵`,
    "Leave the field": "Esc",
  },
};

export function ShortcutsDialog() {
  return (
    <Dialog title="Keyboard shortcuts" isWide>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <div className="dialog-body shortcuts" tabIndex={0} data-focus>
        {Object.entries(SHORTCUTS).map(([place, shortcuts]) => (
          <section key={place}>
            <h3 className="section-title">{place}</h3>
            {Object.entries(shortcuts).map(([action, keys]) => (
              <p key={action}>
                <span className="grow muted">{action}</span>
                <span className="visually-hidden">{keys}</span>
                <Keys keys={keys} />
              </p>
            ))}
          </section>
        ))}
      </div>
    </Dialog>
  );
}
