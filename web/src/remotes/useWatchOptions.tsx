import { useState } from "react";
import type { Watch } from "../api/types";
import { preferredStrategy, STRATEGIES } from "../review/strategies";
import { Checkbox, Picker } from "../ui/bits";

const DEFAULT_ROUNDS = 10;

/** The fields that ask for a watch, starting from the `current` one, and their part of a request. */
export function useWatchOptions(current: Watch | null | undefined) {
  const [wantsWatch, setWatch] = useState(false);
  const [merges, setMerges] = useState(Boolean(current?.merge));
  const [strategy, setStrategy] = useState(current?.merge ?? preferredStrategy.get());
  const [rounds, setRounds] = useState(String(current?.max_rounds ?? DEFAULT_ROUNDS));
  // An update cannot end a watch, so it does not offer to.
  const watch = wantsWatch || Boolean(current);
  const isValid = !watch || /^[1-9]\d{0,3}$/.test(rounds);
  const request = watch && { watch, merge: merges ? strategy : null, max_rounds: Number(rounds) };
  const fields = (
    <>
      {current ? (
        <p className="watch-heading">The watch goes on, and counts its rounds from zero.</p>
      ) : (
        <Checkbox
          label="Watch it: give failed checks, comments and conflicts to the agent, and push its fixes"
          value={watch}
          onChange={setWatch}
        />
      )}
      {watch && (
        <div className="watch-options">
          <label className="checkbox">
            Pause after
            <input
              className="field"
              aria-label="Rounds before it pauses"
              aria-invalid={!isValid}
              inputMode="numeric"
              value={rounds}
              onChange={({ target }) => setRounds(target.value.trim())}
            />
            {rounds === "1" ? "round" : "rounds"}
          </label>
          {!isValid && <p className="bad">Give a number from 1 to 9999.</p>}
          <div className="pills">
            <Checkbox label="Merge it when it is ready" value={merges} onChange={setMerges} />
            {merges && (
              <Picker
                label="Strategy"
                value={strategy}
                options={STRATEGIES}
                onChange={setStrategy}
              />
            )}
          </div>
        </div>
      )}
    </>
  );
  return { fields, request, isValid };
}
