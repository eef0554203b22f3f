import type { Terminal } from "@xterm/xterm";
import { confirmDaemon, credential, doubtDaemon } from "../api/client";
import { Store } from "../lib/store";

const RECONNECT_MS = 1000;
/** A terminal this far behind reconnects, and so skips to a redraw of the screen. */
const MAX_UNDRAWN_BYTES = 8 * 1024 * 1024;
/** Beyond this, all waiting input is dropped, since a part of a command can mean something else. */
const MAX_WAITING_BYTES = 256 * 1024;
/** After a pause this long, another device may have resized the terminal. */
const TYPING_PAUSE_MS = 2000;

/** Leaves the alternate screen and resets the modes. A full reset would erase the scrollback. */
const SOFT_RESET = "\x1b[?1049l\x1b[!p\x1b[?1000;1002;1003;1006l";

export interface LinkState {
  phase: "connecting" | "connected" | "ended";
  /** What has become of the input that was typed with no connection. */
  input: "none" | "waiting" | "dropped";
}

/** Joins a terminal to a session's, through lost connections and from one run to the next. */
export class TerminalLink {
  readonly state = new Store<LinkState>({ phase: "ended", input: "none" });
  /** Whether the daemon has ever drawn on this terminal. */
  hasDrawn = false;
  private socket?: WebSocket;
  private retry?: ReturnType<typeof setTimeout>;
  /** From the start of an attempt to connect until its socket has closed. */
  private isActive = false;
  private isLive = false;
  private isShown = false;
  private showsEndedRun = false;
  private waiting: Uint8Array<ArrayBuffer>[] = [];
  private waitingBytes = 0;
  private undrawnBytes = 0;
  private lastKeyAt = 0;

  constructor(
    private readonly terminal: Terminal,
    private readonly session: string,
  ) {
    terminal.onData((text) => this.type(new TextEncoder().encode(text)));
    terminal.onBinary((text) => this.type(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    terminal.onResize(() => this.sendSize());
    // The program has one size for all of its viewers, and the one in use takes it back.
    terminal.textarea?.addEventListener("focus", () => this.sendSize());
    terminal.element?.addEventListener("pointerdown", () => this.sendSize());
    terminal.onKey(({ domEvent: { timeStamp } }) => {
      if (timeStamp - this.lastKeyAt > TYPING_PAUSE_MS) this.sendSize();
      this.lastKeyAt = timeStamp;
    });
  }

  /** An open socket outlasts the run's liveness, because the last output is still to come. */
  show(isLive: boolean): void {
    [this.isShown, this.isLive] = [true, isLive];
    if (this.isConnected) this.sendSize();
    else if (!isLive) this.end();
    else {
      this.update({ phase: "connecting" });
      void this.connect();
    }
  }

  /** An open socket stays open, so that the scrollback has no gap. */
  hide(): void {
    this.isShown = false;
  }

  discardInput(input: LinkState["input"] = "none"): void {
    [this.waiting, this.waitingBytes] = [[], 0];
    this.update({ input });
  }

  dispose(): void {
    this.isLive = false;
    clearTimeout(this.retry);
    if (this.socket) this.socket.onmessage = this.socket.onclose = null;
    this.socket?.close();
  }

  private get isConnected(): boolean {
    return this.state.get().phase === "connected";
  }

  private get wantsConnection(): boolean {
    return this.isLive && (this.isShown || this.waiting.length > 0);
  }

  private update(change: Partial<LinkState>): void {
    this.state.update((state) => ({ ...state, ...change }));
  }

  private sendSize(): void {
    const { rows, cols } = this.terminal;
    if (this.isConnected && this.isShown) this.socket?.send(JSON.stringify({ rows, cols }));
  }

  private type(bytes: Uint8Array<ArrayBuffer>): void {
    const { phase, input } = this.state.get();
    if (this.isConnected && this.socket?.readyState === WebSocket.OPEN) this.socket.send(bytes);
    else if (phase === "ended" || input === "dropped") return;
    else if (this.waitingBytes + bytes.length > MAX_WAITING_BYTES) this.discardInput("dropped");
    else {
      this.waiting.push(bytes);
      this.waitingBytes += bytes.length;
      this.update({ input: "waiting" });
    }
  }

  /** Input that was meant for this run must not reach the next. */
  private end(): void {
    this.showsEndedRun = true;
    this.discardInput();
    this.update({ phase: "ended" });
  }

  private async connect(): Promise<void> {
    if (this.isActive || !this.wantsConnection) return;
    clearTimeout(this.retry);
    this.isActive = true;
    const isSafe = await confirmDaemon().then(
      () => true,
      () => false,
    );
    if (!isSafe || !this.wantsConnection) return this.onClosed();
    const url = `${location.origin.replace(/^http/, "ws")}/v1/sessions/${this.session}/terminal`;
    const socket = new WebSocket(url, ["hostler", `bearer.${credential.get()?.secret}`]);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => this.onMessage(data);
    socket.onclose = () => {
      doubtDaemon();
      this.onClosed();
    };
    this.socket = socket;
  }

  private onClosed(): void {
    this.isActive = false;
    if (this.isConnected) this.update({ phase: "connecting" });
    if (this.isLive) this.retry = setTimeout(() => this.connect(), RECONNECT_MS);
    else this.end();
  }

  private onMessage(data: string | ArrayBuffer): void {
    if (typeof data === "string") {
      // Text is the last message: the end of the run, or an error.
      if (JSON.parse(data).ended === true) this.end();
      else this.update({ phase: "connecting" });
    } else if (this.undrawnBytes > MAX_UNDRAWN_BYTES) this.socket?.close();
    else {
      if (!this.isConnected) this.onConnected();
      this.undrawnBytes += data.byteLength;
      this.terminal.write(new Uint8Array(data), () => {
        this.undrawnBytes -= data.byteLength;
      });
    }
  }

  /** The first message draws the whole screen. */
  private onConnected(): void {
    const { rows, buffer } = this.terminal;
    const isBlank = buffer.active.cursorX === 0 && buffer.active.cursorY === 0;
    // The former run's last screen moves into the scrollback.
    if (this.showsEndedRun && !isBlank) this.terminal.write("\r\n".repeat(rows));
    this.terminal.write(SOFT_RESET);
    [this.hasDrawn, this.showsEndedRun] = [true, false];
    this.update({ phase: "connected" });
    this.sendSize();
    for (const bytes of this.waiting) this.socket?.send(bytes);
    this.discardInput();
  }
}
