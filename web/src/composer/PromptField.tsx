import { Paperclip, X } from "lucide-react";
import { type KeyboardEvent, useId, useRef, useState } from "react";
import type { SlashCommand } from "../api/types";
import { bytes } from "../lib/format";
import { arrowStep } from "../lib/keys";
import { bestFirst } from "../lib/rank";
import { useStore } from "../lib/store";
import { IconButton } from "../ui/Button";
import { TextArea } from "../ui/TextArea";
import { attempt } from "../ui/Toasts";
import type { Draft } from "./Draft";

const MOST_SUGGESTIONS = 8;

interface Props {
  draft: Draft;
  placeholder: string;
  commands?: SlashCommand[];
  onEnter: (event: KeyboardEvent) => void;
}

export function useIsBlank(draft: Draft): boolean {
  const attachments = useStore(draft.attachments);
  return !useStore(draft.words).text.trim() && attachments.length === 0;
}

export function PromptField({ draft, placeholder, commands = [], onEnter }: Props) {
  const { text } = useStore(draft.words);
  const listId = useId();
  const [chosen, choose] = useState(0);
  const [closedAt, closeAt] = useState<string>();
  const typed = closedAt === text ? undefined : /^\/(\S*)$/.exec(text)?.[1]?.toLowerCase();
  const suggestions = bestFirst(commands, typed ?? "")
    .filter(({ name }) => typed !== undefined && name.toLowerCase().includes(typed))
    .slice(0, MOST_SUGGESTIONS);
  const suggestion = suggestions[chosen];

  const onKeyDown = (event: KeyboardEvent<HTMLTextAreaElement>) => {
    if (event.nativeEvent.isComposing) return;
    const step = arrowStep(event.key, chosen, suggestions.length);
    if (step !== null) {
      event.preventDefault();
      choose(step);
    } else if (suggestion && (event.key === "Enter" || event.key === "Tab")) {
      event.preventDefault();
      draft.write(`/${suggestion.name} `);
    } else if (event.key === "Escape") {
      if (suggestion) closeAt(text);
      else event.currentTarget.blur();
    } else if (event.key === "Enter") onEnter(event);
  };
  const take = (event: { preventDefault(): void }, files: FileList) => {
    if (files.length === 0) return;
    event.preventDefault();
    void attempt(() => draft.attach([...files]));
  };

  return (
    <>
      {suggestions.length > 0 && (
        <div id={listId} className="suggestions" role="listbox" aria-label="Slash commands">
          {suggestions.map(({ name, description }, index) => (
            <div
              key={name}
              id={`${listId}-${index}`}
              role="option"
              tabIndex={-1}
              aria-selected={index === chosen}
              onMouseDown={(event) => {
                event.preventDefault();
                draft.write(`/${name} `);
              }}
            >
              <span className="mono fixed">/{name}</span>
              <span className="muted clip">{description}</span>
            </div>
          ))}
        </div>
      )}
      <TextArea
        className="prompt-field"
        aria-label="Prompt"
        aria-controls={suggestion && listId}
        aria-activedescendant={suggestion && `${listId}-${chosen}`}
        data-focus
        placeholder={placeholder}
        value={text}
        onChange={(event) => {
          draft.write(event.target.value);
          choose(0);
        }}
        onKeyDown={onKeyDown}
        onPaste={(event) => take(event, event.clipboardData.files)}
        onDrop={(event) => take(event, event.dataTransfer.files)}
      />
      <Attachments draft={draft} />
    </>
  );
}

function Attachments({ draft }: { draft: Draft }) {
  const attachments = useStore(draft.attachments);
  if (attachments.length === 0) return null;
  return (
    <div className="chips">
      {attachments.map(({ id, name, block, bytes: size }) => (
        <span key={id} className="chip">
          {block.type === "image" ? (
            <img src={`data:${block.mimeType};base64,${block.data}`} alt="" />
          ) : (
            <Paperclip />
          )}
          <span className="clip">{name}</span>
          <span className="faint fixed">{bytes(size)}</span>
          <IconButton icon={X} label={`Remove ${name}`} onClick={() => draft.detach(id)} />
        </span>
      ))}
    </div>
  );
}

export function AttachButton({ draft }: { draft: Draft }) {
  const input = useRef<HTMLInputElement>(null);
  return (
    <>
      <IconButton icon={Paperclip} label="Attach files" onClick={() => input.current?.click()} />
      <input
        ref={input}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          const files = [...(target.files ?? [])];
          target.value = "";
          void attempt(() => draft.attach(files));
        }}
      />
    </>
  );
}
