import { execFile, execFileSync } from "node:child_process";
import {
  chmodSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect } from "@playwright/test";
import type { Session } from "../../src/api/types";
import { Network } from "./Network";

export const ROOT = resolve(import.meta.dirname, "../../..");
export const BINARY =
  process.env.HOSTLER_BINARY ??
  resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug/hostler");
export const PYTHON = execFileSync("python3", ["-c", "import sys; print(sys.executable)"])
  .toString()
  .trim();

/** A script line that makes the scripted agent send this update. */
export const update = (sessionUpdate: string, fields: object) =>
  `update ${JSON.stringify({ sessionUpdate, ...fields })}`;
export const say = (text: string) =>
  update("agent_message_chunk", { content: { type: "text", text } });
export const think = (text: string) =>
  update("agent_thought_chunk", { content: { type: "text", text } });

export const question = (message: string, properties: object, required: string[] = []) => {
  const requestedSchema = { type: "object", properties, required };
  return `question ${JSON.stringify({ mode: "form", message, requestedSchema })}`;
};
/** A line that sends this update from the sub-agent with this id. */
export const fromSubagent = (sessionId: string, sessionUpdate: string, fields: object) => {
  const params = { sessionId, update: { sessionUpdate, ...fields } };
  return `frame ${JSON.stringify({ jsonrpc: "2.0", method: "session/update", params })}`;
};

/** The real binary, with a home and a repository of its own and a cleared environment. */
export class Hostler {
  readonly dir = mkdtempSync(join(tmpdir(), "hostler-web-"));
  readonly home = join(this.dir, "hostler");
  /** While this file exists, the scripted agent runs it ahead of each prompt. */
  readonly prelude = join(this.dir, "prelude");
  /** An agent that is given `--login` and this file needs a login until the file exists. */
  readonly login = join(this.dir, "login");
  readonly env = {
    PATH: "/usr/bin:/bin",
    HOME: this.dir,
    HOSTLER_HOME: this.home,
    SHELL: "/bin/sh",
  };
  readonly repo: string;
  private readonly rules: [text: string, script: string][] = [];
  private network?: Network;

  constructor() {
    this.write(".gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    this.repo = this.makeRepo("shop", { "README.md": "# Shop\n" });
    this.configure();
  }

  /** Each of `agents` is the scripted agent under that name, with these further `flags`. */
  configure({ agents = ["scripted", "other"], settings = "", flags = [] as string[] } = {}): void {
    const command = JSON.stringify([
      ...[PYTHON, "-B", join(ROOT, "tests/fixtures/scripted_agent.py")],
      ...["--state-dir", join(this.dir, "agent"), "--prelude", this.prelude, "--takes", "image"],
      ...["--models", "large,small", "--modes", "default,plan,read-only"],
      ...["--rules", join(this.dir, "rules.json")],
      ...flags,
    ]);
    const profiles = agents.map((name) => `[agents.${name}]\ncommand = ${command}\n`).join("");
    const chosen = agents[0] ? `default_agent = "${agents[0]}"` : "";
    const terminal = agents[0]
      ? '[agents.terminal]\nruntime = "pty"\ncommand = ["/bin/sh", "-c", "git --no-pager log --oneline; exec /bin/sh"]'
      : "";
    this.write("hostler/config.toml", [settings, chosen, profiles, terminal].join("\n"));
  }

  /** Runs the daemon and every later command in namespaces of their own. It comes before them. */
  async goOffline(settings: string): Promise<Network> {
    this.network = await Network.start(this.dir);
    this.configure({ settings: `listen = "127.0.0.1:${this.network.port}"\n${settings}` });
    return this.network;
  }

  /** For the commands, and for the daemon, which takes its environment from the login shell. */
  exportVariables(variables: Record<string, string>): void {
    Object.assign(this.env, variables);
    const lines = Object.entries(variables).map(([name, value]) => `export ${name}='${value}'\n`);
    this.write(".profile", lines.join(""));
  }

  private command(cwd: string, words: string[]): [string, string[]] {
    const [program = "", ...args] = [...(this.network?.enter(cwd) ?? []), ...words];
    return [program, args];
  }

  /** From now on the agent runs `script` in place of a prompt with `text`. The latest rule wins. */
  onPrompt(text: string, script: string[]): void {
    this.rules.unshift([text, script.join("\n")]);
    this.write("rules.new", JSON.stringify(this.rules));
    renameSync(join(this.dir, "rules.new"), join(this.dir, "rules.json"));
  }

  installHook(name: string, script: string): void {
    const path = join(this.repo, ".git/hooks", name);
    this.write(path, `#!/bin/sh\n${script}\n`);
    chmodSync(path, 0o755);
  }

  write(path: string, text: string): void {
    mkdirSync(dirname(resolve(this.dir, path)), { recursive: true });
    writeFileSync(resolve(this.dir, path), text);
  }

  git(repo: string, ...args: string[]): string {
    const how = { cwd: repo, env: this.env, stdio: "pipe" as const };
    return execFileSync(...this.command(repo, ["git", ...args]), how).toString();
  }

  makeRepo(name: string, files: Record<string, string>): string {
    const repo = join(this.dir, name);
    for (const [path, text] of Object.entries(files)) this.write(join(repo, path), text);
    this.git(repo, "init", "-qb", "main");
    this.git(repo, "add", ".");
    this.git(repo, "commit", "-qm", "Begin");
    return repo;
  }

  async cli(args: string[], env: Record<string, string> = {}): Promise<string> {
    const how = { cwd: this.repo, env: { ...this.env, ...env } };
    return (
      await promisify(execFile)(...this.command(this.repo, [BINARY, ...args]), how)
    ).stdout.trim();
  }

  get daemon(): { url: string; pid: number } {
    return JSON.parse(readFileSync(join(this.home, "daemon.json"), "utf8"));
  }

  /** A GET, or with a body a POST. */
  async api<T = Session>(path: string, body?: object, token?: string): Promise<T> {
    const bearer = token ?? readFileSync(join(this.home, "token"), "utf8").trim();
    const answer = await fetch(`${this.daemon.url}/v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${bearer}` },
      body: body && JSON.stringify(body),
    });
    if (!answer.ok) throw new Error(`${path}: ${await answer.text()}`);
    return (await answer.json()) as T;
  }

  /** Starts a session whose prompt is these lines of script. */
  run(name: string, script: string[], flags: string[] = []): Promise<string> {
    return this.cli(["run", "--detach", "--name", name, ...flags, script.join("\n")]);
  }

  async until(name: string, status: Session["status"], timeout?: number): Promise<void> {
    const read = async () => {
      const { status, checkpointing } = await this.api(`sessions/${name}`);
      return checkpointing ? "checkpointing" : status;
    };
    await expect.poll(read, { timeout, intervals: [50, 100, 250] }).toBe(status);
  }

  /** A file that a script can `await`, and that `open` creates. */
  gate(name: string) {
    const path = join(this.dir, `gate-${name}`);
    return { path, wait: `await ${path}`, open: () => this.write(path, "") };
  }

  async dispose(): Promise<void> {
    // Only a running daemon ends the runs, and the test may have killed it.
    await this.cli(["ls"]);
    await this.cli(["daemon", "stop"]);
    await this.network?.dispose();
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
  }
}
