import { Input } from "../ui/Input";
import type { Amounts } from "./amounts";

export function BudgetFields(props: { value: Amounts; onChange: (value: Amounts) => void }) {
  const field = (kind: keyof Amounts) => ({
    value: props.value[kind],
    onChange: (text: string) => props.onChange({ ...props.value, [kind]: text }),
  });
  return (
    <div className="field-row">
      <Input label="Dollars" placeholder="e.g. 5" inputMode="decimal" {...field("usd")} />
      <Input label="Tokens" placeholder="e.g. 2m" {...field("tokens")} />
      <Input label="Working time" placeholder="e.g. 90m" {...field("seconds")} />
    </div>
  );
}
