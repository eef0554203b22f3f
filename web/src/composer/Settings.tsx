import { ShieldAlert } from "lucide-react";
import type { ApprovalPolicy, Session } from "../api/types";
import { useStore } from "../lib/store";
import { setPolicy } from "../session/actions";
import { Message } from "../text/Message";
import type { Feed } from "../transcript/Feed";
import { Picker } from "../ui/bits";
import { attempt } from "../ui/Toasts";
import { type Offer, offersIn } from "./offers";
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
  const picker = ({ key, name, current, available }: Offer, showsLabel: boolean) => (
    <Picker
      key={key}
      label={name}
      showsLabel={showsLabel}
      value={choices.valueFor(key) ?? current}
      pending={choices.isPending(key) ? `${name} changes with the next prompt` : undefined}
      options={available}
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
      {offersIn(options).map((offer) => picker(offer, false))}
      {offersIn(settings).map((offer) => picker(offer, true))}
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
