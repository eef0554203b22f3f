import type { Terminal } from "@xterm/xterm";

/** xterm.js scrolls only by wheel, so this turns the drag of a finger into the same. */
export function scrollByTouch(terminal: Terminal, element: HTMLElement): void {
  let lastY = 0;
  element.addEventListener("pointerdown", ({ clientY, isPrimary }) => {
    if (isPrimary) lastY = clientY;
  });
  // The browser would take a quick drag for a fling, and spend the next tap on stopping it.
  element.addEventListener("touchmove", (event) => {
    if (event.touches.length === 1) event.preventDefault();
  });
  element.addEventListener("pointermove", ({ pointerType, isPrimary, clientX, clientY }) => {
    if (pointerType !== "touch" || !isPrimary) return;
    const rowHeight = element.clientHeight / terminal.rows;
    const rows = Math.trunc((lastY - clientY) / rowHeight);
    lastY -= rows * rowHeight;
    if (terminal.buffer.active.type === "normal" && terminal.modes.mouseTrackingMode === "none") {
      terminal.scrollLines(rows);
      return;
    }
    // The program scrolls its own screen. It gets one arrow key or mouse report for each event.
    const wheel = { deltaY: Math.sign(rows), deltaMode: WheelEvent.DOM_DELTA_LINE };
    for (let row = 0; row < Math.abs(rows); row++) {
      terminal.element?.dispatchEvent(new WheelEvent("wheel", { ...wheel, clientX, clientY }));
    }
  });
}
