import type { Session } from "../api/types";
import { saved } from "../lib/saved";

/** What a person has typed over a session's description. It is kept until the daemon has it. */
export const editsOf = (id: string) =>
  saved<{ title?: string; body?: string }>(`description.${id}`, {});

export const descriptionOf = ({ workspace }: Session) => workspace.repos[0]?.description;

/** Only what differs is sent, since text from a person is never rewritten by the agent. */
export function editsToSend(session: Session): { title?: string; body?: string } {
  const [edits, stored] = [editsOf(session.id).get(), descriptionOf(session)];
  const [title, body] = [edits.title?.trim(), edits.body?.trim()];
  return {
    ...(title && title !== stored?.title && { title }),
    ...(body !== undefined && body !== (stored?.body ?? "") && { body }),
  };
}

/** A reply without the parts that Hostler has asked for, and shows elsewhere. */
export function withoutDescription(reply: string): string {
  return reply.replace(/^<(title|description|commit)>.*?<\/\1>/gms, "").trim();
}
