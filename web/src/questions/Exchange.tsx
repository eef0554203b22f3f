import { MessageCircleQuestionMark } from "lucide-react";
import type { EventOf, Question } from "../api/types";
import { Address } from "../ui/Address";
import { wordsFor } from "./values";

type Answer = EventOf<"question_answered">;

function outcomeOf({ action, by }: Answer, isLink: boolean): string {
  if (by === "agent") return "The agent saw that this was done.";
  if (by !== "person") return "Withdrawn before it was answered.";
  if (action === "decline") return "You declined to answer.";
  if (action === "cancel") return "You dismissed the question.";
  return isLink ? "You agreed to open the page." : "You accepted.";
}

/** A question and its answer in a transcript. Either can be outside the part that the page holds. */
export function Exchange({ question, answer }: { question?: Question; answer?: Answer }) {
  const fields = question?.fields ?? [];
  const placeOf = (name: string) => fields.findIndex((field) => field.name === name);
  const given = Object.entries(answer?.content ?? {}).sort(([a], [b]) => placeOf(a) - placeOf(b));
  return (
    <div className="exchange">
      <MessageCircleQuestionMark />
      <div className="grow">
        <p>{question?.message ?? "An earlier question"}</p>
        {question?.url && <Address url={question.url} />}
        {given.length > 0 && (
          <dl>
            {given.map(([name, value]) => {
              const field = fields[placeOf(name)];
              return (
                <div key={name}>
                  <dt>{field?.title ?? name}</dt>
                  <dd>{wordsFor(value, field) || "None"}</dd>
                </div>
              );
            })}
          </dl>
        )}
        {answer && given.length === 0 && (
          <p className="faint">{outcomeOf(answer, Boolean(question?.url))}</p>
        )}
      </div>
    </div>
  );
}
