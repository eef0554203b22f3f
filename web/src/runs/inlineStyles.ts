const sheets = new Set<CSSStyleSheet>();
let terminals = 0;

/** An element that takes a style sheet's text, and applies it as a constructed sheet. */
function styleStandIn(): HTMLElement {
  const sheet = new CSSStyleSheet();
  sheets.add(sheet);
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet];
  const set = (text: string) => sheet.replaceSync(text);
  const element = Object.defineProperty(document.createElement("template"), "textContent", { set });
  // A terminal that is disposed of removes its style elements, while other terminals stay.
  element.remove = () => {
    Element.prototype.remove.call(element);
    dropSheet(sheet);
  };
  return element;
}

function dropSheet(sheet: CSSStyleSheet): void {
  sheets.delete(sheet);
  document.adoptedStyleSheets = document.adoptedStyleSheets.filter((one) => one !== sheet);
}

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

function createElement(tag: string): HTMLElement {
  if (tag === "style") return styleStandIn();
  const element = Document.prototype.createElement.call(document, tag);
  return tag === "span" ? Object.assign(element, { setAttribute }) : element;
}

/**
 * xterm.js writes inline styles, which the content security policy forbids. Until every caller has
 * called the returned function, they go through the CSS object model instead. Its
 * `documentOverride` option will not do: the rows and the scroll bar use the global document.
 */
export function redirectInlineStyles(): () => void {
  terminals++;
  Object.assign(document, { createElement });
  return () => {
    if (--terminals > 0) return;
    Reflect.deleteProperty(document, "createElement");
    sheets.forEach(dropSheet);
  };
}
