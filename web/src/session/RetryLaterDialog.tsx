import { AlarmClock } from "lucide-react";
import type { Session } from "../api/types";
import { timeZone } from "../lib/format";
import { useField } from "../lib/forms";
import { FormDialog } from "../ui/Dialog";
import { Input } from "../ui/Input";
import { retry } from "./actions";

export function RetryLaterDialog({ session: { id } }: { session: Session }) {
  const form = `retry.${id}`;
  const [time, setTime] = useField(form, "time", "");
  return (
    <FormDialog
      name={form}
      title="Retry later"
      action="Retry then"
      icon={AlarmClock}
      isIncomplete={!time}
      onSubmit={async () => retry(id, new Date(time).toISOString())}
    >
      <Input
        type="datetime-local"
        label={`When, in ${timeZone}`}
        data-focus
        value={time}
        onChange={setTime}
      />
    </FormDialog>
  );
}
