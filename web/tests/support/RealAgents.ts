import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Child } from "./Child";
import { type Hostler, PYTHON, ROOT } from "./Hostler";

const AGENT_PROGRAMS = ["node", "claude-agent-acp", "codex-acp"];
/** All else that is on PATH, so that no agent of the machine is ever found. */
const TOOLS = ["bash", "cat", "env", "git", "id", "ls", "mkdir", "nsenter", "rm", "setsid", "sh"];
/** The mock model does not read its input, and a `Child` has to end when that does. */
const UNTIL_INPUT_ENDS = '"$@" & cat >/dev/null; kill $!; wait';

let installed: string | undefined;

function systemTool(name: string): string {
  const found = ["/usr/bin", "/bin"].map((dir) => join(dir, name)).find(existsSync);
  if (!found) throw new Error(`${name} is not installed`);
  return found;
}

const codexConfig = (modelUrl: string) => `
model = "mock-model"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = "${modelUrl}/v1"
wire_api = "responses"
env_key = "MOCK_API_KEY"
`;

/**
 * Claude Code and Codex from `scripts/install-agents`, with dummy keys, in a network namespace that
 * holds only them, the daemon and the mock model. tests/fixtures/mock_model.py lists its directives.
 */
export class RealAgents {
  private constructor(private readonly model: Child) {}

  static async start(hostler: Hostler): Promise<RealAgents> {
    installed ??= execFileSync(join(ROOT, "scripts/install-agents")).toString().trim();
    const bin = join(hostler.dir, "bin");
    mkdirSync(bin);
    for (const name of AGENT_PROGRAMS) symlinkSync(join(installed, name), join(bin, name));
    for (const name of TOOLS) symlinkSync(systemTool(name), join(bin, name));

    const network = await hostler.goOffline("");
    const mock = [PYTHON, "-B", join(ROOT, "tests/fixtures/mock_model.py")];
    const command = [...network.enter(hostler.dir), "sh", "-c", UNTIL_INPUT_ENDS, "sh", ...mock];
    const model = new Child(command, hostler.env);
    const modelUrl = `http://127.0.0.1:${await model.readLine()}`;

    hostler.write(".codex/config.toml", codexConfig(modelUrl));
    mkdirSync(join(hostler.dir, "tmp"));
    hostler.exportVariables({
      PATH: bin,
      SHELL: join(bin, "bash"),
      TMPDIR: join(hostler.dir, "tmp"),
      MOCK_API_KEY: "dummy",
      NO_BROWSER: "1",
      ANTHROPIC_BASE_URL: modelUrl,
      ANTHROPIC_API_KEY: "dummy",
      // The mock can only call tools that are offered outright.
      ENABLE_TOOL_SEARCH: "false",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      DISABLE_AUTOUPDATER: "1",
    });
    return new RealAgents(model);
  }

  dispose(): Promise<void> {
    return this.model.end();
  }
}
