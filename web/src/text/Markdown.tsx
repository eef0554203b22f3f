import type { Element } from "hast";
import { Image } from "lucide-react";
import { Component, Fragment, memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { CopyButton } from "../ui/Button";
import { useHighlighted } from "./highlight";

/** Only links that leave for the web or for mail are kept. */
function safeUrl(url: string): string {
  return /^(https?:\/\/|mailto:)/i.test(url) ? url : "";
}

function OutsideLink({ href, children }: { href?: string; children?: ReactNode }) {
  if (!href) return <span>{children}</span>;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

function CodeBlock({ node }: { node?: Element }) {
  const element = node?.children[0]?.type === "element" ? node.children[0] : undefined;
  const parts = element?.children.map((child) => (child.type === "text" ? child.value : ""));
  const code = parts?.join("").replace(/\n$/, "") ?? "";
  const language = /language-([\w+#-]+)/.exec(String(element?.properties.className))?.[1] ?? "";
  const lines = useHighlighted(code, language);
  return (
    <div className="code-block">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls */}
      <pre tabIndex={0}>
        {lines.map((line, index) => (
          <Fragment key={index}>
            {index > 0 && "\n"}
            {line}
          </Fragment>
        ))}
      </pre>
      <CopyButton text={code} label="Copy code" />
    </div>
  );
}

const components: Components = {
  a: OutsideLink,
  pre: CodeBlock,
  // Loading a picture would tell its host what the agent put in the address.
  img: ({ src, alt }) => (
    <OutsideLink href={src}>
      <Image /> {alt || "Image"}
    </OutsideLink>
  ),
  input: ({ checked }) => (
    <input type="checkbox" checked={checked} disabled aria-label={checked ? "Done" : "To do"} />
  ),
  table: ({ children }) => (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
    <div className="table" tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
};

/** Text that nests deeply enough overflows the parser's stack, and must not take the page along. */
class PlainOnError extends Component<{ text: string; children: ReactNode }, { failed: boolean }> {
  override state = { failed: false };
  static getDerivedStateFromError = () => ({ failed: true });
  override render() {
    return this.state.failed ? <p>{this.props.text}</p> : this.props.children;
  }
}

const plugins = [remarkGfm];

/** HTML in the text is shown as text. */
export const Markdown = memo(({ text }: { text: string }) => (
  <div className="markdown">
    <PlainOnError text={text}>
      <ReactMarkdown remarkPlugins={plugins} components={components} urlTransform={safeUrl}>
        {text}
      </ReactMarkdown>
    </PlainOnError>
  </div>
));
