import type { RootContent } from "hast";
import { type ReactNode, useEffect, useMemo } from "react";
import { Store, useStore } from "../lib/store";

/** Some grammars take quadratic time, so longer code stays plain. */
const MOST_CHARS = 40_000;
const MOST_LINE_CHARS = 1000;

const highlighter = new Store<typeof import("./languages").lowlight | null>(null);

export function languageOf(path: string): string {
  return path.split(/[./]/).pop()?.toLowerCase() ?? "";
}

/** Cuts the highlighter's tree into lines, each a flat list of spans. */
function linesOf(nodes: RootContent[]): ReactNode[][] {
  const lines: ReactNode[][] = [[]];
  const walk = (node: RootContent, className?: string) => {
    if (node.type === "element") {
      const own = (node.properties.className as string[] | undefined)?.join(" ");
      for (const child of node.children) walk(child, own);
    } else if (node.type === "text") {
      for (const [index, part] of node.value.split("\n").entries()) {
        if (index > 0) lines.push([]);
        const line = lines.at(-1) ?? [];
        const span = (
          <span key={line.length} className={className}>
            {part}
          </span>
        );
        line.push(className ? span : part);
      }
    }
  };
  for (const node of nodes) walk(node);
  return lines;
}

/** The code's lines. They are plain until the grammars have loaded. */
export function useHighlighted(code: string, language: string): ReactNode[] {
  const lowlight = useStore(highlighter);
  useEffect(() => {
    if (highlighter.get()) return;
    import("./languages").then(
      (module) => highlighter.set(module.lowlight),
      () => {},
    );
  }, []);
  return useMemo(() => {
    const plain = code.split("\n");
    const isCostly = code.length > MOST_CHARS || plain.some((l) => l.length > MOST_LINE_CHARS);
    if (isCostly || !lowlight?.registered(language)) return plain;
    return linesOf(lowlight.highlight(language, code).children);
  }, [code, language, lowlight]);
}
