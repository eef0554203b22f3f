import { Clock } from "lucide-react";
import { useField } from "../lib/forms";
import { useUnmerged } from "../state/needs";
import { Picker } from "../ui/bits";

/** The session, if any, whose merge a new one waits for. */
export function useNeed(form: string, project: string | null | undefined) {
  const [picked, pick] = useField(form, "after", "");
  const unmerged = useUnmerged(project);
  const need = unmerged.find(({ id }) => id === picked)?.id;
  return {
    isWanted: Boolean(picked),
    needs: need ? [need] : [],
    picker: unmerged.length > 0 && (
      <Picker
        label="When to begin"
        icon={Clock}
        value={need ?? ""}
        options={[
          { id: "", name: "Now" },
          ...unmerged.map(({ id, name }) => ({ id, name: `After ${name} is merged` })),
        ]}
        onChange={pick}
      />
    ),
  };
}
