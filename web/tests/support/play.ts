import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import type { Session } from "../../src/api/types";
import type { Hostler } from "./Hostler";

interface Scene {
  name: string;
  prompt: string;
  script: string[];
  until: Session["status"];
  /** What the turn leaves in the worktree. */
  files?: Record<string, string>;
  agent?: string;
  cwd?: string;
  token?: string;
  /** Further fields of the request that creates it. */
  request?: object;
}

/** The agent plays the script, and never gets to the prompt. */
export async function play(hostler: Hostler, { name, prompt, script, until, ...scene }: Scene) {
  const [reached, edited] = [hostler.gate(`${name}-reached`), hostler.gate(name)];
  hostler.write(
    hostler.prelude,
    [`touch ${reached.path}`, edited.wait, ...script, "end end_turn"].join("\n"),
  );
  const how = { cwd: scene.cwd ?? hostler.repo, agent: scene.agent, environment: hostler.env };
  const session = await hostler.api(
    "sessions",
    { name, prompt, ...how, ...scene.request },
    scene.token,
  );
  await expect(() => rmSync(reached.path)).toPass({ intervals: [50] });
  for (const [path, text] of Object.entries(scene.files ?? {})) {
    hostler.write(join(session.workspace.path, path), text);
  }
  edited.open();
  await hostler.until(name, until);
  rmSync(hostler.prelude);
}
