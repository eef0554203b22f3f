import { ShieldQuestion } from "lucide-react";
import { api, data } from "../api/client";
import { useProject } from "../api/queries";
import { revealed } from "../lib/format";
import { Message } from "../text/Message";
import { Button } from "../ui/Button";

/** Shows what a project's `.hostler.toml` would run, for a person to accept. */
export function Trust(props: { cwd: string; target?: string; onTrusted: () => unknown }) {
  const { cwd, onTrusted } = props;
  const target = props.target || undefined;
  const project = useProject(cwd, target);
  // A form that is already open may have cached the file before it changed.
  const settings = project.isFetchedAfterMount ? project.data?.settings : undefined;
  const lines = Object.entries(settings ?? {})
    .filter(([, value]) => value !== null && String(value) !== "")
    .map(([name, value]) => `${name} = ${JSON.stringify(value)}`);
  const trust = async () => {
    const now = await data(api.GET("/v1/project", { params: { query: { cwd, target } } }));
    if (JSON.stringify(now.settings) !== JSON.stringify(settings)) {
      void project.refetch();
      throw new Error("the file has just changed, so read it again");
    }
    await api.POST("/v1/trust", { body: { cwd, target } });
    await onTrusted();
  };
  return (
    <div className="callout is-warning" role="alert">
      <ShieldQuestion />
      <div className="callout-text">
        <Message text="This project's `.hostler.toml` is new or has changed. Its commands run as you." />
        <pre className="output whole">{revealed(lines.join("\n"))}</pre>
        <div className="actions">
          <Button disabled={!settings} onClick={trust}>
            Trust and continue
          </Button>
        </div>
      </div>
    </div>
  );
}
