// Pictures of `hostler ui`: it runs in tmux, and xterm.js draws what tmux holds.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, type Page } from "@playwright/test";
import type { Terminal } from "@xterm/xterm";
import { BINARY, type Hostler } from "../tests/support/Hostler";

const MODULES = join(import.meta.dirname, "../node_modules");
const FONT = "@fontsource-variable/jetbrains-mono/files/jetbrains-mono-latin-wght-normal.woff2";
const THEME = {
  ...{ background: "#16161a", foreground: "#dcdce2", red: "#f0736f", green: "#6fcf8b" },
  ...{ yellow: "#e8c268", cyan: "#6cc4dd", brightRed: "#f0736f", brightYellow: "#e8c268" },
  brightCyan: "#6cc4dd",
};

/** A picture's name, the keys that lead to it, and a text that it shows. */
const TOUR: [name: string, keys: string[], shown: string][] = [
  ["overview", [], "a allow"],
  ["options", ["o"], "y allow"],
  ["keys", ["Escape", "?"], "Next or previous session"],
  ["new", ["Escape", "c", "Add a sitemap", "Tab", "Tab"], "< claude >"],
  ["search", ["Escape", "/", "limit"], "prompt"],
  ["transcript", ["Enter"], "m merge"],
  ["diff", ["v", "Enter"], "── src/"],
  ["merge", ["m"], "y merge"],
  ["reply", ["Escape", "Escape", "1", "i", "Also limit the login route"], "login route"],
];

async function draw(page: Page, screen: string, cols: number, rows: number): Promise<void> {
  const font = readFileSync(join(MODULES, FONT), "base64");
  const face = `@font-face { font-family: Mono; font-weight: 100 800; src: url(data:font/woff2;base64,${font}) }`;
  await page.goto("about:blank");
  await page.setContent(
    `<style>${face} main { display: inline-block; padding: 14px; background: ${THEME.background} }</style><main></main>`,
  );
  await page.addStyleTag({ path: join(MODULES, "@xterm/xterm/css/xterm.css") });
  await page.addScriptTag({ path: join(MODULES, "@xterm/xterm/lib/xterm.js") });
  const options = {
    cols,
    rows,
    theme: THEME,
    convertEol: true,
    fontFamily: "Mono, DejaVu Sans Mono",
    fontSize: 14,
  };
  await page.evaluate(
    async ({ options, screen }) => {
      await document.fonts.load("14px Mono");
      const terminal = new (window as unknown as { Terminal: typeof Terminal }).Terminal(options);
      terminal.open(document.querySelector("main") as HTMLElement);
      await new Promise<void>((done) => terminal.write(screen.replace(/\n$/, ""), done));
      await new Promise(requestAnimationFrame);
    },
    { options, screen },
  );
}

export async function shootUi(
  page: Page,
  hostler: Hostler,
  cols: number,
  rows: number,
): Promise<void> {
  const tmux = (...words: string[]) =>
    execFileSync(
      "tmux",
      ["-u", "-f", "/dev/null", "-S", join(hostler.dir, `tmux-${cols}`), ...words],
      {
        cwd: hostler.repo,
        env: { ...hostler.env, LANG: "C.UTF-8" },
      },
    ).toString();
  tmux("new-session", "-d", "-x", `${cols}`, "-y", `${rows}`, BINARY, "ui", "upgrade-stripe");
  try {
    for (const [name, keys, shown] of TOUR) {
      for (const key of keys) {
        const before = tmux("capture-pane", "-p");
        tmux("send-keys", key);
        // Otherwise it and the next key could be read as one, with Alt.
        if (key === "Escape") await expect.poll(() => tmux("capture-pane", "-p")).not.toBe(before);
      }
      await expect.poll(() => tmux("capture-pane", "-p")).toContain(shown);
      await expect.poll(() => tmux("capture-pane", "-p")).not.toContain("Loading…");
      await draw(page, tmux("capture-pane", "-p", "-e", "-N"), cols, rows);
      await page.locator("main").screenshot({ path: `screenshots/ui-${name}-${cols}.png` });
    }
  } finally {
    tmux("kill-server");
  }
}
