import "@xterm/xterm/css/xterm.css";
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { redirectInlineStyles } from "./inlineStyles";
import { scrollByTouch } from "./scrollByTouch";

const FONT = '"JetBrains Mono", ui-monospace, monospace';
const FONT_PX = 13;
const SCROLLBACK_LINES = 5000;

/** Dark in both themes, since programs choose their colours for a dark screen. */
const THEME = {
  background: "#0e0e10",
  foreground: "#dedee3",
  cursor: "#a5abff",
  selectionBackground: "#4f56d366",
  red: "#ff8585",
  green: "#62cf8f",
  yellow: "#eab958",
  blue: "#7fb2ff",
  magenta: "#c3a1ff",
  cyan: "#66cfd6",
};

/** Cells are measured once, so the font has to load first. If it cannot, the fallback is used. */
export const loadFont = () => Promise.allSettled([document.fonts.load(`${FONT_PX}px ${FONT}`)]);

/** Opens a terminal that fills `element`, which must be on the page. */
export function createXterm(element: HTMLElement) {
  const release = redirectInlineStyles();
  const terminal = new Terminal({
    fontFamily: FONT,
    fontSize: FONT_PX,
    lineHeight: 1.2,
    minimumContrastRatio: 4.5,
    scrollback: SCROLLBACK_LINES,
    theme: THEME,
  });
  const addon = new FitAddon();
  terminal.loadAddon(addon);
  terminal.open(element);
  // Tab belongs to the program, so the keyboard needs another way out.
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => {
    if (key !== "Escape" || !shiftKey) return true;
    terminal.blur();
    return false;
  });
  scrollByTouch(terminal, element);
  const fit = () => element.isConnected && addon.fit();
  fit();
  const observer = new ResizeObserver(fit);
  observer.observe(element);
  const dispose = () => {
    observer.disconnect();
    terminal.dispose();
    release();
  };
  return { terminal, dispose };
}
