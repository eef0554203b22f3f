import { skipToken, useQuery } from "@tanstack/react-query";
import { Paperclip } from "lucide-react";
import { promptBlocks } from "../api/queries";
import type { EventOf } from "../api/types";
import { baseName, bytes } from "../lib/format";
import { Picture } from "./Picture";

/** What went with a prompt. The transcript only lists it, so pictures are read from the turn. */
export function SentAttachments({ event }: { event: EventOf<"prompt"> }) {
  const { session, turn, attachments } = event;
  const hasPicture = attachments.some(({ name }) => name.startsWith("image/"));
  const blocks = useQuery({
    queryKey: ["attachments", session, turn],
    queryFn: turn && hasPicture ? () => promptBlocks(session, turn) : skipToken,
    select: (all) => all.filter(({ type }) => type !== "text"),
    // A prompt never changes, and can be megabytes.
    staleTime: "static",
  }).data;
  return (
    <div className="chips">
      {attachments.map(({ name, bytes: size }, index) => {
        const block = blocks?.[index];
        return block?.type === "image" ? (
          <Picture key={index} type={block.mimeType} data={block.data} alt="Sent with the prompt" />
        ) : (
          <span key={index} className="chip">
            <Paperclip />
            <span className="clip">{name.includes(":") ? baseName(name) : name}</span>
            <span className="faint">{bytes(size)}</span>
          </span>
        );
      })}
    </div>
  );
}
