import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { Child } from "./Child";
import { type Hostler, ROOT } from "./Hostler";
import { addOrigin } from "./team";

interface Pull {
  number: number;
  url: string;
  title: string;
  body: string;
  state: string;
  draft: boolean;
  head_sha: string;
}

let tools: string | undefined;

/** A real Gitea, in namespaces that it shares with the daemon, as the repository's `origin`. */
export class Forge {
  private constructor(private readonly server: Child) {}

  static async start(hostler: Hostler): Promise<Forge> {
    tools ??= execFileSync(join(ROOT, "scripts/install-forges")).toString().trim();
    const network = await hostler.goOffline('forge_poll = "400ms"');
    const python = [join(tools, "bin/python"), "-B", join(ROOT, "tests/fixtures/forge.py")];
    const command = [...python, "gitea", join(hostler.dir, "forge"), tools];
    const server = new Child([...network.enter(hostler.dir), ...command], hostler.env);
    const { url, env } = JSON.parse(await server.readLine());
    hostler.exportVariables(env);
    addOrigin(hostler, url);
    return new Forge(server);
  }

  /** Has someone do something there. The commands are in tests/fixtures/forges/commands.py. */
  async act<T = { number: number; url: string }>(command: string, how: object = {}): Promise<T> {
    this.server.writeLine(JSON.stringify({ do: command, ...how }));
    const { ok, error } = JSON.parse(await this.server.readLine());
    if (error) throw new Error(`${command}: ${error}`);
    return ok;
  }

  pulls(): Promise<Pull[]> {
    return this.act("pulls");
  }

  dispose(): Promise<void> {
    return this.server.end();
  }
}
