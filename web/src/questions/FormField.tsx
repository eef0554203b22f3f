import { useId } from "react";
import type { Field } from "../api/types";
import { TextArea } from "../ui/TextArea";
import { canBeLeftOut, type Value } from "./values";

const YES_OR_NO: Field["options"] = [
  { value: "true", title: "Yes" },
  { value: "false", title: "No" },
];

interface Props {
  field: Field;
  value: Value;
  /** Why the daemon refused the value. */
  complaint: string | undefined;
  onChange: (value: Value) => void;
}

export function FormField(props: Props) {
  const { field, complaint } = props;
  const id = useId();
  const options = field.kind === "boolean" ? YES_OR_NO : field.options;
  const describedBy = `${id}-about ${id}-complaint`;
  const title = (
    <>
      {field.title} {field.required && <span className="note">Required</span>}
    </>
  );
  const about = field.description && (
    <p id={`${id}-about`} className="muted">
      {field.description}
    </p>
  );
  const refusal = complaint && (
    <p id={`${id}-complaint`} className="bad" role="alert">
      {complaint}
    </p>
  );
  if (options.length > 0) {
    return (
      <fieldset className="form-field" aria-describedby={describedBy}>
        <legend>{title}</legend>
        {about}
        <Options {...props} options={options} />
        {refusal}
      </fieldset>
    );
  }
  return (
    <div className="form-field" data-free-text={Boolean(field.free_text_for)}>
      <label htmlFor={id}>{title}</label>
      {about}
      <Entry {...props} id={id} describedBy={describedBy} />
      {refusal}
    </div>
  );
}

function Options({ field, options, value, onChange }: Props & { options: Field["options"] }) {
  const name = useId();
  const isChosen = (one: string) => (Array.isArray(value) ? value.includes(one) : value === one);
  const choose = (one: string, isOn: boolean) => {
    if (!Array.isArray(value)) return onChange(one);
    const all = options.map((option) => option.value);
    onChange(all.filter((other) => (other === one ? isOn : isChosen(other))));
  };
  return (
    <div className="options" data-short={options === YES_OR_NO}>
      {options.map((option, index) => (
        <label key={index}>
          <input
            type={Array.isArray(value) ? "checkbox" : "radio"}
            name={name}
            checked={isChosen(option.value)}
            onChange={(event) => choose(option.value, event.target.checked)}
          />
          <span>
            {option.title}
            {option.description && <span className="muted">{option.description}</span>}
          </span>
        </label>
      ))}
      {!Array.isArray(value) && value && canBeLeftOut(field) && (
        <button type="button" className="link" onClick={() => onChange("")}>
          Clear the choice
        </button>
      )}
    </div>
  );
}

function Entry({ field, value, onChange, ...rest }: Props & { id: string; describedBy: string }) {
  const common = {
    id: rest.id,
    className: "field",
    autoComplete: "off",
    "aria-required": field.required,
    "aria-invalid": Boolean(rest.complaint),
    "aria-describedby": rest.describedBy,
  };
  if (Array.isArray(value)) {
    return (
      <TextArea
        {...common}
        placeholder="One on each line"
        value={value.join("\n")}
        onChange={(event) => onChange(event.target.value.split("\n"))}
      />
    );
  }
  if (field.kind === "string" && !field.secret) {
    return <TextArea {...common} value={value} onChange={({ target }) => onChange(target.value)} />;
  }
  return (
    <input
      {...common}
      type={field.secret ? "password" : "number"}
      step={field.secret ? undefined : "any"}
      // A blank number gets its default.
      placeholder={typeof field.default === "number" && !field.secret ? `${field.default}` : ""}
      value={value}
      onChange={(event) => onChange(event.target.value)}
    />
  );
}
