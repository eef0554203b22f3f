import { useQuery } from "@tanstack/react-query";
import { api, data, on } from "../api/client";
import { type Offer, offersIn } from "../composer/offers";
import { useField } from "../lib/forms";
import { useStore } from "../lib/store";
import { sessions } from "../state/sessions";
import { Picker } from "../ui/bits";

/** An agent names its settings only once it runs, so these are the ones of its newest session. */
export function useOffers(agent: string | undefined) {
  const id = useStore(sessions)?.find((one) => one.agent === agent && one.conversation_id)?.id;
  const standing = useQuery({
    // Not keyed by the session, or one that starts meanwhile would empty the open form.
    queryKey: ["offers", agent],
    queryFn: ({ signal }) =>
      data(api.GET("/v1/sessions/{id}/standing", { ...on(id ?? ""), signal })),
    enabled: id !== undefined,
    select: (events) => events.flatMap(offersIn),
  });
  return { offers: standing.data ?? [], isLoading: standing.isLoading };
}

/** The pickers for a new session's settings, and the values that have been picked for `agent`. */
export function useAgentSettings(form: string, agent: string | undefined) {
  const { offers, isLoading } = useOffers(agent);
  const [picked, pick] = useField<[string, string][]>(form, `settings of ${agent}`, []);
  const values = new Map(picked);
  const shown = ({ key, available }: Offer) =>
    available.find(({ id }) => id === values.get(key))?.id ?? "";

  return {
    /** What was picked earlier would be left out, until the offers are known again. */
    isLoading: isLoading && picked.length > 0,
    settings: Object.fromEntries(offers.filter(shown).map((offer) => [offer.key, shown(offer)])),
    pickers: offers.map((offer) => (
      <Picker
        key={offer.key}
        label={offer.name}
        showsLabel
        value={shown(offer)}
        options={[{ id: "", name: "Default" }, ...offer.available]}
        onChange={(value) => pick([...new Map(values).set(offer.key, value)])}
      />
    )),
  };
}
