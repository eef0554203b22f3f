import { chmodSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { BINARY, type Hostler } from "./Hostler";

/** The node `far`: a shell on this machine, behind a link that can be cut. */
export class FarNode {
  private readonly down: string;
  private readonly pid: string;

  constructor(
    private readonly hostler: Hostler,
    settings = "",
  ) {
    const path = (name: string) => join(hostler.dir, name);
    [this.down, this.pid] = [path("far-down"), path("far-pid")];
    const refusal = `[ -e ${this.down} ] && { echo '<b>no route</b>' >&2; exit 255; }`;
    hostler.write("far-link", `#!/bin/sh\n${refusal}\necho $$ > ${this.pid}\nexec sh "$@"\n`);
    chmodSync(path("far-link"), 0o755);
    const table = `command = "${path("far-link")}", dir = "${path("far")}", hostler = "${BINARY}"`;
    hostler.configure({ settings: `${settings}\nnodes.far = { ${table} }` });
  }

  cut(): void {
    this.hostler.write(this.down, "");
    process.kill(Number(readFileSync(this.pid, "utf8")), "SIGKILL");
  }

  /** Mends the link, and waits for the daemon to end the runs in the places that were given up. */
  async clear(): Promise<void> {
    rmSync(this.down);
    await this.hostler.api("nodes/far/check", {});
    const dir = join(this.hostler.dir, "far");
    const homes = readdirSync(dir).filter((name) => name.endsWith("-far"));
    await expect
      .poll(() => homes.flatMap((home) => readdirSync(join(dir, home, "places"))))
      .toEqual([]);
  }
}
