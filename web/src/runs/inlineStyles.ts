/** An element that takes a style sheet's text, and applies it as a constructed sheet. */
function styleStandIn(sheets: Set<CSSStyleSheet>): HTMLElement {
  const sheet = new CSSStyleSheet();
  sheets.add(sheet);
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  const set = (text: string) => sheet.replaceSync(text);
  return Object.defineProperty(document.createElement("template"), "textContent", { set });
}

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

/**
 * xterm.js writes inline styles, which the content security policy forbids. Until the returned
 * function is called, they go through the CSS object model instead. Its `documentOverride` option
 * will not do: the rows and the scroll bar use the global document regardless.
 */
export function redirectInlineStyles(): () => void {
  const sheets = new Set<CSSStyleSheet>();
  const createElement = (tag: string) => {
    if (tag === "style") return styleStandIn(sheets);
    const element = Document.prototype.createElement.call(document, tag);
    return tag === "span" ? Object.assign(element, { setAttribute }) : element;
  };
  Object.assign(document, { createElement });
  return () => {
    Reflect.deleteProperty(document, "createElement");
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((one) => !sheets.has(one));
  };
}
