import { Search } from "lucide-react";
import { type ReactNode, useId, useState } from "react";
import { arrowStep } from "../lib/keys";
import { navigate, sessionPath } from "../lib/router";
import { useStore } from "../lib/store";
import { offered } from "../state/commands";
import { sessions } from "../state/sessions";
import { matches, projectName } from "../state/stage";
import { Keys } from "../ui/bits";
import { closeDialog, Dialog, openDialog } from "../ui/Dialog";
import { StatusIcon } from "../ui/Status";
import { attempt } from "../ui/Toasts";

const SESSIONS_SHOWN = 30;

interface Option {
  group: string;
  label: string;
  icon: ReactNode;
  detail: ReactNode;
  run: () => unknown;
}

export const openPalette = () => openDialog(<Palette />);

function useOptions(search: string): Option[] {
  const typed = search.trim().toLowerCase();
  const { app, session: own } = useStore(offered);
  const commands = Object.entries({ "This session": own, Hostler: app })
    .flatMap(([group, all]) => all.map((command) => ({ group, ...command })))
    .filter(({ label }) => typed.split(/\s+/).every((word) => label.toLowerCase().includes(word)))
    .map(({ icon: Icon, keys, ...rest }) => ({
      ...rest,
      icon: <Icon />,
      detail: keys && <Keys keys={keys} />,
    }));
  const isNamed = (name: string) => Number(name.toLowerCase().includes(typed));
  const found = (useStore(sessions) ?? [])
    .filter((session) => matches(session, typed))
    .sort((a, b) => isNamed(b.name) - isNamed(a.name))
    .slice(0, SESSIONS_SHOWN)
    .map((session) => ({
      group: "Sessions",
      label: session.name,
      icon: <StatusIcon session={session} />,
      detail: <span className="faint">{projectName(session)}</span>,
      run: () => navigate(sessionPath(session.id)),
    }));
  return [...commands, ...found];
}

const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "nearest" });

function Palette() {
  const [search, setSearch] = useState("");
  const [index, setIndex] = useState(0);
  const options = useOptions(search);
  const id = useId();
  const choose = (option: Option | undefined) => {
    if (!option) return;
    closeDialog();
    // After the dialog has given the focus back, so that the command can move it.
    queueMicrotask(() => attempt(option.run));
  };
  return (
    <Dialog title="Command palette" className="dialog palette">
      <div className="palette-search">
        <Search />
        <input
          role="combobox"
          aria-label="Search commands and sessions"
          aria-expanded
          aria-controls={id}
          aria-activedescendant={options[index] && `${id}-${index}`}
          placeholder="Search commands and sessions…"
          autoCapitalize="off"
          spellCheck={false}
          value={search}
          onChange={(event) => {
            setSearch(event.target.value);
            setIndex(0);
          }}
          onKeyDown={(event) => {
            const next = arrowStep(event.key, index, options.length);
            if (next === null && event.key !== "Enter") return;
            event.preventDefault();
            if (next === null) choose(options[index]);
            else setIndex(next);
          }}
        />
      </div>
      <div id={id} className="palette-options" role="listbox" aria-label="Results">
        {options.map((option, own) => (
          // biome-ignore lint/a11y/useKeyWithClickEvents: the search field takes the keys
          <div
            key={own}
            id={`${id}-${own}`}
            ref={own === index ? reveal : undefined}
            role="option"
            tabIndex={-1}
            aria-selected={own === index}
            data-group={options[own - 1]?.group === option.group ? undefined : option.group}
            onPointerMove={() => setIndex(own)}
            onClick={() => choose(option)}
          >
            {option.icon}
            <span className="clip grow">{option.label}</span>
            {option.detail}
          </div>
        ))}
      </div>
      {options.length === 0 && <p className="tree-note">Nothing matches.</p>}
    </Dialog>
  );
}
