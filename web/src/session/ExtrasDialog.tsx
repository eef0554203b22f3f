import type { Session } from "../api/types";
import { Output } from "../text/Output";
import { Dialog } from "../ui/Dialog";

export const hasExtras = ({ instructions, add_dirs }: Session) =>
  Boolean(instructions || add_dirs?.length);

/** What a session's agent is given besides its prompts and its workspace. */
export function ExtrasDialog({ session: { instructions, add_dirs = [] } }: { session: Session }) {
  const parts = { Instructions: instructions, "Further directories": add_dirs.join("\n") };
  return (
    <Dialog title="Instructions and directories">
      <div className="dialog-body">
        {Object.entries(parts).map(
          ([title, text]) =>
            text && (
              <section key={title}>
                <h3 className="section-title">{title}</h3>
                <Output text={text} label={title} />
              </section>
            ),
        )}
      </div>
    </Dialog>
  );
}
