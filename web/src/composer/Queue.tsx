import { CornerDownRight, Pencil, X } from "lucide-react";
import { promptBlocks } from "../api/queries";
import type { Session } from "../api/types";
import { cancel } from "../session/actions";
import { inRunOrder } from "../state/turns";
import { IconButton } from "../ui/Button";
import type { Draft } from "./Draft";

export function Queue({ session, draft }: { session: Session; draft: Draft }) {
  const queued = inRunOrder(session.turns).filter(({ status }) => status === "queued");
  if (queued.length === 0) return null;
  const edit = async (turn: number) => {
    const blocks = await promptBlocks(session.id, turn);
    await cancel(session.id, turn);
    draft.takeBack(blocks);
  };
  return (
    <ol className="queue" aria-label="Queued prompts">
      {queued.map(({ number, title }) => (
        <li key={number}>
          <CornerDownRight />
          <span className="clip grow">{title}</span>
          <span className="note">Queued</span>
          <IconButton icon={Pencil} label="Withdraw and edit" onClick={() => edit(number)} />
          <IconButton icon={X} label="Withdraw" onClick={() => cancel(session.id, number)} />
        </li>
      ))}
    </ol>
  );
}
