import type { Watch } from "../api/types";
import { useFields } from "../lib/forms";
import { preferredStrategy, STRATEGIES } from "../review/strategies";
import { Checkbox, Picker } from "../ui/bits";

const DEFAULT_ROUNDS = 10;

/** The fields that ask for a watch, starting from the `current` one, and their part of a request. */
export function useWatchOptions(form: string, current: Watch | null | undefined) {
  const [{ wantsWatch, merges, strategy, rounds }, change] = useFields(form, {
    wantsWatch: false,
    merges: Boolean(current?.merge),
    strategy: current?.merge ?? preferredStrategy.get(),
    rounds: String(current?.max_rounds ?? DEFAULT_ROUNDS),
  });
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
          onChange={(wantsWatch) => change({ wantsWatch })}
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
              onChange={({ target }) => change({ rounds: target.value.trim() })}
            />
            {rounds === "1" ? "round" : "rounds"}
          </label>
          {!isValid && <p className="bad">Give a number from 1 to 9999.</p>}
          <div className="pills">
            <Checkbox
              label="Merge it when it is ready"
              value={merges}
              onChange={(merges) => change({ merges })}
            />
            {merges && (
              <Picker
                label="Strategy"
                value={strategy}
                options={STRATEGIES}
                onChange={(strategy) => change({ strategy })}
              />
            )}
          </div>
        </div>
      )}
    </>
  );
  return { fields, request, isValid };
}
