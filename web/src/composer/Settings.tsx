import { ShieldAlert } from "lucide-react";
import type { ApprovalPolicy, Choices, Session } from "../api/types";
import { useStore } from "../lib/store";
import { setPolicy } from "../session/actions";
import { Message } from "../text/Message";
import type { Feed } from "../transcript/Feed";
import { Picker } from "../ui/bits";
import { attempt } from "../ui/Toasts";
import { PolicyPicker } from "./PolicyPicker";
import type { ChosenSettings } from "./useChoices";

interface Props {
  session: Session;
  feed: Feed;
  choices: ChosenSettings;
}

/** The approval policy changes at once. The agent's own settings go with the next prompt. */
export function Settings({ session, feed, choices }: Props) {
  const { options, settings } = useStore(feed.standing);
  const picker = (key: string, label: string, offer: Choices, showsLabel = false) => (
    <Picker
      key={key}
      label={label}
      showsLabel={showsLabel}
      value={choices.valueFor(key) ?? offer.current}
      options={offer.available}
      onChange={(value) => choices.choose(key, value)}
    />
  );
  const changePolicy = async (policy: ApprovalPolicy) => {
    await setPolicy(session.id, policy);
    // A mode that was picked under the old policy could take the agent out of the new one.
    choices.drop("mode");
  };
  return (
    <div className="composer-settings">
      <PolicyPicker
        value={session.approve}
        onChange={(policy) => policy && attempt(() => changePolicy(policy))}
      />
      {options?.model && picker("model", "Model", options.model)}
      {options?.mode && picker("mode", "Mode", options.mode)}
      {settings?.settings.map((offer) => picker(offer.key, offer.name, offer, true))}
    </div>
  );
}

export function Unenforced({ reason }: { reason: string }) {
  return (
    <p className="unenforced" role="status">
      <ShieldAlert />
      <Message text={`This policy does not decide all that the agent does: ${reason}.`} />
    </p>
  );
}
