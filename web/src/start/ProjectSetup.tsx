import { useQuery } from "@tanstack/react-query";
import { FileCog, TriangleAlert } from "lucide-react";
import { api, data } from "../api/client";
import { refresh } from "../api/queryClient";
import { revealed, sentence } from "../lib/format";
import { Message } from "../text/Message";
import { Fold } from "../transcript/Fold";
import { Button } from "../ui/Button";
import { useSubmit } from "../ui/Dialog";
import { Problem } from "../ui/Problem";
import { toast } from "../ui/Toasts";
import { Unknown } from "../ui/Unknown";

const init = (cwd: string, dry_run: boolean, signal?: AbortSignal) =>
  data(api.POST("/v1/project/init", { body: { cwd, dry_run }, signal }));

/** Offers a `.hostler.toml` to a project that has none. */
export function ProjectSetup({ cwd }: { cwd: string }) {
  return (
    <div className="extras">
      <Fold heading="Set up this project">{() => <Proposal key={cwd} cwd={cwd} />}</Fold>
    </div>
  );
}

function Proposal({ cwd }: { cwd: string }) {
  const { data: proposed, error: unread } = useQuery({
    queryKey: ["proposed-settings", cwd],
    queryFn: ({ signal }) => init(cwd, true, signal),
  });
  const { isBusy, error, submit } = useSubmit();
  if (!proposed) return <Unknown error={unread} />;
  const write = async () => {
    const written = await init(cwd, false);
    // The project's files can change after the proposal. Only text that was shown is trusted.
    const wasShown = written.text === proposed.text;
    try {
      if (wasShown) await api.POST("/v1/trust", { body: { cwd } });
    } finally {
      refresh(["project"]);
    }
    toast(
      wasShown
        ? "Wrote and trusted `.hostler.toml`."
        : "Wrote `.hostler.toml`. The project has just changed, so the file is not trusted yet.",
    );
  };
  return (
    <div className="stack">
      <Message
        className="muted"
        text="A `.hostler.toml` says how to prepare a worktree and check its work. Its commands run as you."
      />
      <pre className="output whole">{revealed(proposed.text.trimEnd())}</pre>
      {proposed.warnings.map((warning) => (
        <div key={warning} className="callout is-warning">
          <TriangleAlert />
          <div className="callout-text">
            <Message text={sentence(warning)} />
          </div>
        </div>
      ))}
      {error && <Problem failure={error} />}
      <div className="actions">
        <Button icon={FileCog} isBusy={isBusy} onClick={() => submit(write)}>
          Write and trust
        </Button>
      </div>
    </div>
  );
}
