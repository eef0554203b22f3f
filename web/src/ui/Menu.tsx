import type { LucideIcon } from "lucide-react";
import { type KeyboardEvent, useId, useRef } from "react";
import { arrowStep } from "../lib/keys";
import type { Command } from "../state/commands";
import { IconButton } from "./Button";
import { Keys } from "./bits";
import { attempt } from "./Toasts";

const GAP = 6;

export function Menu(props: { label: string; icon: LucideIcon; commands: Command[] }) {
  const id = useId();
  const button = useRef<HTMLButtonElement>(null);
  const menu = useRef<HTMLDivElement>(null);
  const items = () => [...(menu.current?.querySelectorAll("button") ?? [])];

  /** It opens towards the middle of the window, where there is room. */
  const place = () => {
    const from = button.current?.getBoundingClientRect();
    if (!from || !menu.current) return;
    const [isLow, isLeft] = [from.top > innerHeight / 2, from.left < innerWidth / 2];
    menu.current.style.inset = [
      isLow ? "auto" : `${from.bottom + GAP}px`,
      isLeft ? "auto" : `${innerWidth - from.right}px`,
      isLow ? `${innerHeight - from.top + GAP}px` : "auto",
      isLeft ? `${Math.max(GAP, Math.min(from.left, innerWidth - 260))}px` : "auto",
    ].join(" ");
  };
  const move = (event: KeyboardEvent) => {
    if (event.key === "Tab") menu.current?.hidePopover();
    const all = items();
    const next = arrowStep(event.key, all.indexOf(event.target as HTMLButtonElement), all.length);
    if (next === null) return;
    event.preventDefault();
    all[next]?.focus();
  };

  return (
    <>
      <IconButton
        ref={button}
        icon={props.icon}
        label={props.label}
        aria-haspopup="menu"
        popoverTarget={id}
      />
      <div
        ref={menu}
        id={id}
        className="menu"
        role="menu"
        aria-label={props.label}
        popover="auto"
        onBeforeToggle={place}
        onToggle={(event) => event.newState === "open" && items()[0]?.focus()}
        onKeyDown={move}
      >
        {props.commands.map(({ label, icon: Icon, run, keys, isDangerous, startsGroup }) => (
          <button
            key={label}
            type="button"
            role="menuitem"
            className={isDangerous ? "bad" : undefined}
            data-starts-group={startsGroup}
            onClick={() => {
              menu.current?.hidePopover();
              void attempt(run);
            }}
          >
            <Icon />
            <span className="grow">{label}</span>
            {keys && <Keys keys={keys} />}
          </button>
        ))}
      </div>
    </>
  );
}
