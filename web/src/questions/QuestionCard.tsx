import { MessageCircleQuestionMark } from "lucide-react";
import { type KeyboardEvent, useEffect, useRef, useState } from "react";
import type { Question, QuestionResponse, Session } from "../api/types";
import { respond } from "../session/actions";
import { Address, OpenLink } from "../ui/Address";
import { Button } from "../ui/Button";
import { useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { FormField } from "./FormField";
import { useUnsent } from "./useUnsent";
import { complaintIn, contentOf, currentValue } from "./values";

/** No button here has a `data-key`: the keys that answer an approval must not answer a question. */
export function QuestionCard({ session, question }: { session: Session; question: Question }) {
  const { message, url, fields = [] } = question;
  const form = useRef<HTMLFormElement>(null);
  const { values, set, forget } = useUnsent(session.id, question);
  const { isBusy, error, submit, clearError } = useSubmit();
  const [isAnswered, setAnswered] = useState(false);
  const complaint = error && complaintIn(error.message, fields);

  const send = (response: QuestionResponse) =>
    submit(async () => {
      await respond(session.id, question.id, response);
      setAnswered(true);
      forget();
    });
  const accept = () => send({ action: "accept", content: contentOf(fields, values) });
  const onKeyDown = (event: KeyboardEvent<HTMLFormElement>) => {
    if (event.nativeEvent.isComposing) return;
    if (event.key === "Enter" && (event.metaKey || event.ctrlKey) && !url) {
      event.preventDefault();
      event.currentTarget.requestSubmit();
    } else if (event.key === "Escape" && event.target instanceof HTMLElement) {
      event.target.blur();
      event.currentTarget.closest<HTMLElement>("[data-stop]")?.focus();
    }
  };
  // In a long form, the field that was refused can be off the screen.
  useEffect(() => {
    const refused = error && form.current?.querySelector(".form-field:has([role=alert])");
    refused?.querySelector<HTMLElement>("input, textarea")?.focus();
  }, [error]);

  return (
    <form
      ref={form}
      className="approval question"
      onKeyDown={onKeyDown}
      onSubmit={(event) => {
        event.preventDefault();
        void accept();
      }}
    >
      <div className="approval-title">
        <MessageCircleQuestionMark />
        <span>{message}</span>
      </div>
      {url && <Address url={url} />}
      {!isAnswered &&
        fields.map((field, index) => (
          <FormField
            key={field.name}
            field={field}
            value={currentValue(field, values[index])}
            complaint={complaint?.index === index ? complaint.text : undefined}
            onChange={(value) => {
              set(index, value);
              if (complaint?.index === index) clearError();
            }}
          />
        ))}
      {error && !complaint && <Problem failure={error} />}
      {isAnswered ? (
        <p className="muted">Answered.</p>
      ) : (
        <div className="actions">
          {url && <OpenLink url={url} onOpen={accept} />}
          <Button type="submit" look={url ? undefined : "primary"} isBusy={isBusy}>
            {url ? "I opened it myself" : "Answer"}
          </Button>
          <Button onClick={() => send({ action: "decline" })}>Decline</Button>
        </div>
      )}
    </form>
  );
}
