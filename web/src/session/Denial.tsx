import { useEffect, useRef } from "react";
import { hasKeyboard } from "../lib/keys";
import { Button } from "../ui/Button";
import { useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { TextArea } from "../ui/TextArea";

interface Props {
  reason: string;
  onChange: (reason: string) => void;
  onDeny: (reason: string) => Promise<void>;
  onClose: () => void;
}

/** Takes the reason that the agent is told with a denial. */
export function Denial({ reason, onChange, onDeny, onClose }: Props) {
  const field = useRef<HTMLTextAreaElement>(null);
  const { isBusy, error, submit } = useSubmit();
  const deny = () => reason.trim() && submit(() => onDeny(reason.trim()));
  useEffect(() => field.current?.focus(), []);
  return (
    <>
      <TextArea
        ref={field}
        className="field"
        aria-label="Reason"
        placeholder="Why not, or what to do instead"
        value={reason}
        onChange={(event) => onChange(event.target.value)}
        onKeyDown={(event) => {
          if (event.nativeEvent.isComposing) return;
          if (event.key === "Escape") onClose();
          if (event.key !== "Enter" || event.shiftKey || !hasKeyboard()) return;
          event.preventDefault();
          void deny();
        }}
      />
      {error && <Problem failure={error} />}
      <div className="actions">
        <Button look="primary" disabled={!reason.trim()} isBusy={isBusy} onClick={deny}>
          Deny and send
        </Button>
        <Button look="quiet" onClick={onClose}>
          Back
        </Button>
      </div>
    </>
  );
}
