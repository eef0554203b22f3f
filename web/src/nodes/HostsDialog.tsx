import { useQuery, useQueryClient } from "@tanstack/react-query";
import { Plus, X } from "lucide-react";
import { api, data, on } from "../api/client";
import type { ChangeHosts, Session } from "../api/types";
import { plural } from "../lib/format";
import { clearForm, useField } from "../lib/forms";
import { Fold } from "../transcript/Fold";
import { Button, IconButton } from "../ui/Button";
import { Checkbox } from "../ui/bits";
import { closeDialog, Dialog, useSubmit } from "../ui/Dialog";
import { Input } from "../ui/Input";
import { Problem } from "../ui/Problem";
import { Unknown } from "../ui/Unknown";

/** The hosts that a session's sandbox may connect to. */
export function HostsDialog({ session: { id } }: { session: Session }) {
  const [client, queryKey] = [useQueryClient(), ["hosts", id]];
  const { data: hosts, error: unread } = useQuery({
    queryKey,
    queryFn: ({ signal }) => data(api.GET("/v1/sessions/{id}/hosts", { ...on(id), signal })),
  });
  const form = `hosts.${id}`;
  const [host, setHost] = useField(form, "host", "");
  const [project, setProject] = useField(form, "project", false);
  const { isBusy, error, submit } = useSubmit();
  const change = (body: ChangeHosts) =>
    submit(async () => {
      const changed = await data(api.POST("/v1/sessions/{id}/hosts", { ...on(id), body }));
      client.setQueryData(queryKey, changed);
      if (body.allow) clearForm(form);
    });
  const removable = (names: string[]) =>
    names.map((name) => (
      <span key={name} className="tag">
        {name}
        <IconButton icon={X} label={`Remove ${name}`} onClick={() => change({ remove: [name] })} />
      </span>
    ));
  return (
    <Dialog title="Allowed hosts">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          if (host.trim()) void change({ allow: [host], project });
        }}
      >
        <div className="dialog-body">
          {(unread || !hosts) && <Unknown error={unread} />}
          {hosts && (
            <dl className="terms">
              <dt>This session</dt>
              <dd className="pills">{hosts.session.length ? removable(hosts.session) : "None"}</dd>
              <dt>This project</dt>
              <dd className="pills">{hosts.project.length ? removable(hosts.project) : "None"}</dd>
              <dt>Configured</dt>
              <dd>{hosts.configured.join(", ") || "None"}</dd>
              <dt>By default</dt>
              <dd className="extras">
                <Fold heading={plural(hosts.default.length, "host")}>
                  {() => <p className="muted">{hosts.default.join(", ")}</p>}
                </Fold>
              </dd>
            </dl>
          )}
          <Input label="Host" placeholder="e.g. github.com" value={host} onChange={setHost} />
          <Checkbox
            label="For every sandbox of the project"
            value={project}
            onChange={setProject}
          />
          {error && <Problem failure={error} />}
        </div>
        <footer>
          <Button look="quiet" onClick={closeDialog}>
            Close
          </Button>
          <Button type="submit" look="primary" icon={Plus} isBusy={isBusy} disabled={!host.trim()}>
            Allow
          </Button>
        </footer>
      </form>
    </Dialog>
  );
}
