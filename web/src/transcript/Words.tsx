import { plainOutput } from "../lib/format";
import { Markdown } from "../text/Markdown";

/** What a session says: an agent's Markdown, or with `isPlain` a program's output as it was printed. */
export function Words({ text, isPlain }: { text: string; isPlain: boolean }) {
  return isPlain ? <pre className="printed">{plainOutput(text)}</pre> : <Markdown text={text} />;
}
