import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";

/** A helper process that talks in lines, and ends when its input does. */
export class Child {
  private readonly process;
  private readonly lines;
  private readonly exited;

  constructor([program = "", ...args]: string[], env: Record<string, string>) {
    this.process = spawn(program, args, { env, stdio: ["pipe", "pipe", "inherit"] });
    this.exited = once(this.process, "exit");
    this.lines = createInterface(this.process.stdout)[Symbol.asyncIterator]();
  }

  get pid() {
    return this.process.pid;
  }

  async readLine(): Promise<string> {
    const { done, value } = await this.lines.next();
    if (done) throw new Error(`it has ended: ${this.process.spawnargs.join(" ")}`);
    return value;
  }

  writeLine(line: string): void {
    this.process.stdin.write(`${line}\n`);
  }

  async end(): Promise<void> {
    this.process.stdin.end();
    await this.exited;
  }
}
