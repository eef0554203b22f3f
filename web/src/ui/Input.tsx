import type { ComponentProps } from "react";

interface Props extends Omit<ComponentProps<"input">, "onChange"> {
  label: string;
  onChange: (value: string) => void;
}

/** A labelled field for a name, an amount or a command, which a phone must not correct. */
export function Input({ label, onChange, className = "", ...rest }: Props) {
  return (
    <label className="labelled">
      {label}
      <input
        className={`field ${className}`}
        autoCapitalize="off"
        autoComplete="off"
        spellCheck={false}
        onChange={({ target }) => onChange(target.value)}
        {...rest}
      />
    </label>
  );
}
