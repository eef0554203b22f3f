import { useQuery } from "@tanstack/react-query";
import { LogIn, RotateCw } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { failureOf } from "../api/client";
import { type LoginPage, logIn } from "../api/login";
import type { LoginMethod, Session } from "../api/types";
import { Address, OpenLink } from "../ui/Address";
import { Button, CopyButton } from "../ui/Button";
import { closeDialog, Dialog, useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { ConditionIcon } from "../ui/Status";
import { toast } from "../ui/Toasts";
import { retry } from "./actions";

/** Logs a session's agent in, and then retries the turn that failed for want of that. */
export function LoginDialog({ session: { id, agent } }: { session: Session }) {
  const offer = useQuery({
    queryKey: ["login", agent],
    queryFn: ({ signal }) => logIn(agent, { signal }),
  });
  const [page, setPage] = useState<LoginPage>();
  const { isBusy, error, submit } = useSubmit();
  const running = useRef<AbortController>(null);
  useEffect(() => () => running.current?.abort(), []);

  const carryOn = async (signal?: AbortSignal) => {
    await retry(id);
    // By now another dialog may have taken the place of this one.
    if (!signal?.aborted) closeDialog();
  };
  const start = (method: string) =>
    submit(async () => {
      running.current = new AbortController();
      const { signal } = running.current;
      const login = logIn(agent, { method, signal, onPage: setPage });
      const { needed } = await login.finally(() => setPage(undefined));
      if (needed) throw new Error("the agent still asks for a login");
      toast(`Logged \`${agent}\` in.`);
      await carryOn(signal);
    });
  const failure = error ?? (offer.error && failureOf(offer.error));

  return (
    <Dialog title={`Log ${agent} in`}>
      <div className="dialog-body login">
        {page && (
          <>
            <p>{page.message}</p>
            <Address url={page.url} />
            <OpenLink url={page.url} />
          </>
        )}
        {(isBusy || offer.isPending) && (
          <div className="aside working" role="status">
            <ConditionIcon condition="running" />
            {isBusy ? "Waiting for the login…" : "Asking the agent how it logs in…"}
          </div>
        )}
        {!isBusy && !offer.isPending && (
          <Methods agent={agent} methods={offer.data?.methods ?? []} onChoose={start} />
        )}
        {failure && <Problem failure={failure} />}
      </div>
      <footer>
        <Button look="quiet" onClick={closeDialog}>
          Cancel
        </Button>
        <Button icon={RotateCw} disabled={isBusy} onClick={() => carryOn()}>
          Retry the turn
        </Button>
      </footer>
    </Dialog>
  );
}

function Methods(props: { agent: string; methods: LoginMethod[]; onChoose(id: string): void }) {
  const { agent, methods } = props;
  const inTerminal = methods.filter(({ terminal }) => terminal).map(({ name }) => name);
  const command = `hostler login ${agent}`;
  return (
    <div className="card list">
      {methods
        .filter(({ terminal }) => !terminal)
        .map(({ id, name, description }) => (
          <div key={id} className="list-row">
            <div className="grow">
              <strong>{name}</strong>
              <div className="muted">{description}</div>
            </div>
            <Button icon={LogIn} aria-label={`Log in: ${name}`} onClick={() => props.onChoose(id)}>
              Log in
            </Button>
          </div>
        ))}
      {(inTerminal.length > 0 || methods.length === 0) && (
        <div className="list-row">
          <div className="grow">
            <strong>{inTerminal.join(", ") || "In a terminal"}</strong>
            <div className="muted">Run this on Hostler's machine, and then retry the turn.</div>
            <span className="command">
              <code>{command}</code>
              <CopyButton text={command} label="Copy the command" />
            </span>
          </div>
        </div>
      )}
    </div>
  );
}
