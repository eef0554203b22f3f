import { ChevronDown, type LucideIcon } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useEffect, useState } from "react";
import { age, dateTime, duration } from "../lib/format";
import { useIsOffline } from "../state/connection";

export function Keys({ keys }: { keys: string }) {
  return (
    <span className="keys" aria-hidden>
      {keys.split(" ").map((key, index) => (
        <kbd key={index}>{key.length === 1 ? key.toUpperCase() : key}</kbd>
      ))}
    </span>
  );
}

function useNow(everyMs: number): number {
  const [now, setNow] = useState(Date.now);
  useEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return now;
}

export function Age({ time }: { time: string }) {
  return (
    <time className="age" dateTime={time} title={dateTime(time)}>
      {age(useNow(30_000) - Date.parse(time))}
    </time>
  );
}

export function Elapsed({ since }: { since: string }) {
  const now = useNow(1000);
  // Whatever it times may have ended since the connection did.
  if (useIsOffline()) return null;
  return <span className="age">{duration(now - Date.parse(since))}</span>;
}

export function LineCounts({ of }: { of: { added?: number | null; removed?: number | null }[] }) {
  const sum = (side: "added" | "removed") => of.reduce((all, one) => all + (one[side] ?? 0), 0);
  return (
    <span className="line-counts">
      {sum("added") > 0 && <span className="good">+{sum("added")}</span>}
      {sum("removed") > 0 && <span className="bad">−{sum("removed")}</span>}
    </span>
  );
}

export function Empty(props: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <span className="empty-icon">
        <props.icon />
      </span>
      <h2>{props.title}</h2>
      {props.children}
    </div>
  );
}

interface PickerProps<Id extends string> {
  label: string;
  icon?: LucideIcon;
  /** For values that do not say what they are of, such as "On". */
  showsLabel?: boolean;
  /** A closed select changes with each arrow or letter. With this, such a key opens it instead. */
  isGuarded?: boolean;
  /** Says why the value is not in force yet, and marks it. */
  pending?: string;
  value: Id;
  options: { id: Id; name: string; isDisabled?: boolean }[];
  onChange: (id: Id) => void;
}

function openInsteadOfChanging(event: KeyboardEvent<HTMLSelectElement>): void {
  const changes = /^(\S|Arrow\w+|Page\w+|Home|End)$/.test(event.key);
  if (!changes || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  event.currentTarget.showPicker?.();
}

/** A native select, which phones show well, laid invisibly over a label as wide as its value. */
export function Picker<Id extends string>({ icon: Icon, ...props }: PickerProps<Id>) {
  return (
    <span className="picker" title={props.pending ?? props.label}>
      {Icon && <Icon />}
      <span className="clip" aria-hidden>
        {props.showsLabel && <span className="faint">{props.label} </span>}
        {props.options.find(({ id }) => id === props.value)?.name ?? (props.value || props.label)}
      </span>
      {props.pending && <span className="set-mark" aria-hidden />}
      <ChevronDown className="picker-arrow" />
      <select
        aria-label={props.label}
        aria-description={props.pending}
        value={props.value}
        onKeyDown={props.isGuarded ? openInsteadOfChanging : undefined}
        onChange={(event) => props.onChange(event.target.value as Id)}
      >
        {props.options.map(({ id, name, isDisabled }) => (
          <option key={id} value={id} disabled={isDisabled}>
            {name}
          </option>
        ))}
      </select>
    </span>
  );
}

export function Checkbox(props: { label: string; value: boolean; onChange(on: boolean): void }) {
  return (
    <label className="checkbox">
      <input
        type="checkbox"
        checked={props.value}
        onChange={(event) => props.onChange(event.target.checked)}
      />
      {props.label}
    </label>
  );
}
