import { useQuery } from "@tanstack/react-query";
import { Import } from "lucide-react";
import { api, data } from "../api/client";
import { openToWrite } from "../composer/focus";
import { useField } from "../lib/forms";
import { LOCAL } from "../state/nodes";
import { Button } from "../ui/Button";
import { Age } from "../ui/bits";
import { FormDialog } from "../ui/Dialog";
import { Input } from "../ui/Input";
import { Nothing } from "../ui/Unknown";
import { useAgent, useDirectory } from "./pickers";

const FORM = "import";

/** Adopts a conversation that was had with an agent outside Hostler. */
export function ImportDialog() {
  const { cwd, ...directory } = useDirectory(FORM, false);
  const { agent, picker: agentPicker } = useAgent(FORM, LOCAL);
  const [picked, pick] = useField(FORM, "conversation", "");
  const [name, setName] = useField(FORM, "name", "");
  const listing = useQuery({
    queryKey: ["imports", cwd, agent],
    queryFn: ({ signal }) => data(api.POST("/v1/imports/list", { body: { cwd, agent }, signal })),
    // Listing starts the agent, which must not happen for each letter of a path.
    enabled: false,
  });
  const found = listing.data?.filter(({ session }) => !session);
  const chosen = found?.find(({ id }) => id === picked);
  const adopt = async () => {
    const body = { cwd, agent, conversation_id: chosen?.id, name: name.trim() || null };
    openToWrite((await data(api.POST("/v1/imports", { body }))).id);
  };
  return (
    <FormDialog
      name={FORM}
      title="Import a conversation"
      action="Import"
      icon={Import}
      isIncomplete={!chosen}
      onSubmit={adopt}
    >
      <p className="muted">
        A conversation that you had with an agent outside Hostler becomes a session, with its
        history.
      </p>
      {directory.field}
      <div className="pills">
        {directory.picker}
        {agentPicker}
        <Button disabled={!cwd || !agent || listing.isFetching} onClick={() => listing.refetch()}>
          List conversations
        </Button>
      </div>
      {found?.length ? (
        <div className="choices">
          {found.map(({ id, title, updated_at }) => (
            <label key={id}>
              <input
                type="radio"
                name="conversation"
                checked={id === picked}
                onChange={() => pick(id)}
              />
              <span className="clip grow">{title || id}</span>
              {updated_at && <Age time={updated_at} />}
            </label>
          ))}
        </div>
      ) : (
        (listing.isFetching || listing.isFetched) && (
          <Nothing isRead={Boolean(found)} error={listing.error}>
            <p>The agent has no other conversation in this directory.</p>
          </Nothing>
        )
      )}
      {chosen && (
        <Input label="Name" placeholder="Made from its title" value={name} onChange={setName} />
      )}
    </FormDialog>
  );
}
