import { Search } from "lucide-react";
import { useId, useState } from "react";
import { arrowStep } from "../lib/keys";
import { useStore } from "../lib/store";
import { sessions } from "../state/sessions";
import { closeDialog, Dialog, openDialog } from "../ui/Dialog";
import { attempt } from "../ui/Toasts";
import { Nothing } from "../ui/Unknown";
import { type Option, usePaletteOptions } from "./usePaletteOptions";
import { useSearchOptions } from "./useSearchOptions";

export const openPalette = (search = "") => openDialog(<Palette first={search} />);

const reveal = (element: HTMLElement | null) => element?.scrollIntoView({ block: "nearest" });

function Palette({ first }: { first: string }) {
  const [search, setSearch] = useState(first);
  const [selected, select] = useState<string>();
  const found = useSearchOptions(search.trim());
  // Late answers come last, so what Enter takes does not depend on when they arrive.
  const options = [...usePaletteOptions(search.trim()), ...found.options];
  const index = Math.max(
    0,
    options.findIndex(({ key }) => key === selected),
  );
  const isRead = Boolean(useStore(sessions)) && found.isRead;
  const id = useId();
  const choose = (option: Option | undefined) => {
    if (!option) return;
    if (!option.staysOpen) closeDialog();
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
          placeholder="Commands, sessions, transcripts…"
          autoCapitalize="off"
          spellCheck={false}
          value={search}
          onChange={(event) => {
            setSearch(event.target.value);
            select(undefined);
          }}
          onKeyDown={(event) => {
            if (event.nativeEvent.isComposing) return;
            const next = arrowStep(event.key, index, options.length);
            if (next === null && event.key !== "Enter") return;
            event.preventDefault();
            if (next === null) choose(options[index]);
            else select(options[next]?.key);
          }}
        />
      </div>
      <div id={id} className="palette-options" role="listbox" aria-label="Results">
        {options.map((option, own) => (
          // biome-ignore lint/a11y/useKeyWithClickEvents: the search field takes the keys
          <div
            key={option.key}
            id={`${id}-${own}`}
            ref={own === index ? reveal : undefined}
            role="option"
            tabIndex={-1}
            aria-selected={own === index}
            data-group={options[own - 1]?.group === option.group ? undefined : option.group}
            onPointerMove={() => select(option.key)}
            onClick={() => choose(option)}
          >
            {option.icon}
            <span className="clip grow">{option.label}</span>
            {option.detail}
          </div>
        ))}
      </div>
      {(options.length === 0 || !isRead || found.error) && (
        <Nothing isRead={isRead} error={found.error}>
          <p className="tree-note">Nothing matches.</p>
        </Nothing>
      )}
    </Dialog>
  );
}
