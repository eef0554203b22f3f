import { FoldVertical, LoaderCircle } from "lucide-react";
import type { EventOf } from "../api/types";
import { Markdown } from "../text/Markdown";
import { Fold } from "./Fold";

const LABELS = new Map([
  ["in_progress", "Compacting the conversation"],
  ["completed", "Compacted the conversation"],
  ["failed", "Could not compact the conversation"],
  ["cancelled", "Stopped compacting the conversation"],
]);

export function Compaction(props: { event: EventOf<"compaction">; isTurnOver: boolean }) {
  const { status, text } = props.event;
  const isUnfinished = status === "in_progress";
  const heading = (
    <>
      {isUnfinished && !props.isTurnOver ? <LoaderCircle className="spin" /> : <FoldVertical />}
      <span className="clip">{LABELS.get(status) ?? `Compaction: ${status}`}</span>
      {isUnfinished && props.isTurnOver && <span className="note">Unfinished</span>}
    </>
  );
  return (
    <Fold heading={heading} isOpen={status === "failed"}>
      {text ? () => <Markdown text={text} /> : undefined}
    </Fold>
  );
}
