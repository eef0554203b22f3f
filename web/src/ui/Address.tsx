import { ExternalLink } from "lucide-react";
import { revealed } from "../lib/format";
import { CopyButton } from "./Button";

/** The site that a browser would go to, which an address can disguise. Null unless it is the web. */
export function hostOf(url: string): string | null {
  try {
    const { protocol, host } = new URL(url);
    return protocol === "https:" || protocol === "http:" ? host : null;
  } catch {
    return null;
  }
}

/** An address from an agent, whole and as text. */
export function Address({ url }: { url: string }) {
  return (
    <div className="command address">
      <code>{revealed(url)}</code>
      <CopyButton text={url} label="Copy the address" />
    </div>
  );
}

export function OpenLink(props: { url: string; isPlain?: boolean; onOpen?: () => void }) {
  const { url, isPlain, onOpen } = props;
  const host = hostOf(url);
  if (!host) return null;
  return (
    <a
      className={isPlain ? "button" : "button primary"}
      href={url}
      target="_blank"
      rel="noopener noreferrer"
      onClick={() => onOpen?.()}
    >
      <ExternalLink /> Open {host}
    </a>
  );
}
