import { Bot, Columns3 } from "lucide-react";
import { useId } from "react";
import { plural } from "../lib/format";
import { useField } from "../lib/forms";
import { useOffers } from "../start/useAgentSettings";
import { Picker } from "../ui/bits";

const MOST_ATTEMPTS = 16;
const COUNTS = Array.from({ length: MOST_ATTEMPTS }, (_, index) => ({
  id: String(index + 1),
  name: plural(index + 1, "attempt"),
}));

interface Contender {
  agent: string;
  model: string;
}

/** How many attempts a new task gets, and the agent and the model of each. */
export function useContenders(
  form: string,
  usual: string | undefined,
  agents: string[],
  isPossible: boolean,
) {
  const [count, setCount] = useField(form, "attempts", 1);
  const [chosen, setChosen] = useField<Record<number, Contender>>(form, "contenders", {});
  const contenders = Array.from(
    { length: count },
    (_, index) => chosen[index] ?? { agent: usual ?? "", model: "" },
  );
  const areSeveral = isPossible && count > 1;
  return {
    areSeveral,
    areWanted: count > 1,
    request: contenders.map(({ agent, model }) => ({ agent, model: model.trim() || null })),
    picker: isPossible && (
      <Picker
        label="Attempts"
        icon={Columns3}
        value={String(count)}
        options={COUNTS}
        onChange={(id) => setCount(Number(id))}
      />
    ),
    fields: areSeveral && (
      <div className="contenders">
        {contenders.map((contender, index) => (
          <Row
            key={index}
            number={index + 1}
            agents={agents}
            value={contender}
            onChange={(value) => setChosen({ ...chosen, [index]: value })}
          />
        ))}
      </div>
    ),
  };
}

interface RowProps {
  number: number;
  agents: string[];
  value: Contender;
  onChange: (value: Contender) => void;
}

/** The model is typed, since an agent that has not run yet has named none. */
function Row({ number, agents, value, onChange }: RowProps) {
  const list = useId();
  const models = useOffers(value.agent).offers.find(({ key }) => key === "model")?.available ?? [];
  return (
    <div className="pills">
      <span className="faint">{number}</span>
      <Picker
        label={`Agent of attempt ${number}`}
        icon={Bot}
        value={value.agent}
        options={agents.map((id) => ({ id, name: id }))}
        onChange={(agent) => onChange({ agent, model: "" })}
      />
      <input
        className="field grow"
        aria-label={`Model of attempt ${number}`}
        placeholder="Default model"
        autoCapitalize="off"
        spellCheck={false}
        list={list}
        value={value.model}
        onChange={({ target }) => onChange({ ...value, model: target.value })}
      />
      <datalist id={list}>
        {models.map(({ id, name }) => (
          <option key={id} value={id} label={name} />
        ))}
      </datalist>
    </div>
  );
}
