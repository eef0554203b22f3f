import { Pencil } from "lucide-react";
import { api, on } from "../api/client";
import type { Session } from "../api/types";
import { useField } from "../lib/forms";
import { navigate, path, sessionPath } from "../lib/router";
import { FormDialog } from "../ui/Dialog";
import { Input } from "../ui/Input";

export function RenameDialog({ session: { id, name } }: { session: Session }) {
  const form = `rename.${id}`;
  const [typed, setTyped] = useField(form, "name", name);
  const rename = async () => {
    await api.PUT("/v1/sessions/{id}/name", { ...on(id), body: { name: typed.trim() } });
    // An address with the old name leads nowhere now.
    if (path.get().split("/")[2] === name) navigate(sessionPath(id));
  };
  return (
    <FormDialog
      name={form}
      title={`Rename ${name}`}
      action="Rename"
      icon={Pencil}
      isIncomplete={!typed.trim()}
      onSubmit={rename}
    >
      <Input
        label="Name"
        data-focus
        value={typed}
        onChange={setTyped}
        onFocus={({ target }) => target.select()}
      />
      <p className="note-text">Its branch and its directory keep their names.</p>
    </FormDialog>
  );
}
