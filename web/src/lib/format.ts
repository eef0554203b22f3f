const compactNumber = new Intl.NumberFormat("en", { notation: "compact" });
const dateAndTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export const { timeZone } = dateAndTime.resolvedOptions();

export const compact = (count: number) => compactNumber.format(count);
export const dateTime = (time: string) => dateAndTime.format(new Date(time));
export const plural = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const baseName = (path: string) => path.replace(/\/+$/, "").split("/").pop() || path;

export const capitalised = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

/** The daemon writes its messages as fragments, for use after "error:". */
export function sentence(text: string): string {
  const trimmed = text.trim();
  const capital = /^[a-z]+ /.test(trimmed) ? trimmed.charAt(0).toUpperCase() : trimmed.charAt(0);
  return capital + trimmed.slice(1) + (/[\w`)”]$/.test(trimmed) ? "." : "");
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 60) return `${seconds}s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes}m ${seconds % 60}s`;
  return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

/** An exact length of time, as the daemon reads one: "1h 30m". */
export function span(seconds: number): string {
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  const parts = { d: Math.floor(hours / 24), h: hours % 24, m: minutes % 60, s: seconds % 60 };
  const named = Object.entries(parts).flatMap(([unit, count]) => (count ? [count + unit] : []));
  return named.join(" ") || "0s";
}

export function age(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)}h` : `${Math.floor(minutes / 1440)}d`;
}

export function bytes(count: number): string {
  if (count < 1024) return `${count} B`;
  if (count < 1024 ** 2) return `${Math.round(count / 1024)} KB`;
  if (count < 1024 ** 3) return `${(count / 1024 ** 2).toFixed(1)} MB`;
  return `${(count / 1024 ** 3).toFixed(2)} GB`;
}

export function money(amount: number, currency: string): string {
  // Less than a cent must not look like nothing.
  const digits = amount > 0 && amount < 0.01 ? { maximumSignificantDigits: 2 } : {};
  try {
    return new Intl.NumberFormat("en", { style: "currency", currency, ...digits }).format(amount);
  } catch {
    return `${amount.toFixed(2)} ${currency}`;
  }
}

// biome-ignore lint/suspicious/noControlCharactersInRegex: it matches terminal escapes
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))/g;

/** A program's output without colours, and with only the last state of each redrawn line. */
export function plainOutput(text: string): string {
  const lines = text.replace(ESCAPES, "").split(/\r*\n/);
  return lines.map((line) => line.slice(line.lastIndexOf("\r", line.length - 2) + 1)).join("\n");
}

/** Shows the characters that could make a command or an address look like another. */
export function revealed(text: string): string {
  const escaped = (mark: string) => `\\u{${mark.codePointAt(0)?.toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, escaped);
}

/** `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");
}
