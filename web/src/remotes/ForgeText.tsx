import { revealed } from "../lib/format";

/** An outsider's text, whole and not rendered: Markdown could hide words that a model would read. */
export function ForgeText({ text }: { text: string }) {
  return <pre className="output whole forge-text">{revealed(text.replaceAll("\r\n", "\n"))}</pre>;
}
