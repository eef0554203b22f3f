import type { Terminal } from "@xterm/xterm";
import { confirmDaemon, credential, doubtDaemon } from "../api/client";

const RECONNECT_MS = 1000;
/** A terminal this far behind reconnects, and so skips to a redraw of the screen. */
const MOST_UNDRAWN_BYTES = 8 * 1024 * 1024;

/** Joins a terminal to a session's, through restarts, until the returned function is called. */
export function connectTerminal(terminal: Terminal, id: string): () => void {
  let socket: WebSocket | undefined;
  let retry: ReturnType<typeof setTimeout>;
  let [isOver, undrawn] = [false, 0];
  const send = (message: string | Uint8Array<ArrayBuffer>) =>
    socket?.readyState === WebSocket.OPEN && socket.send(message);
  const sendSize = () => send(JSON.stringify({ rows: terminal.rows, cols: terminal.cols }));

  const connect = () => {
    const url = `${location.origin.replace(/^http/, "ws")}/v1/sessions/${id}/terminal`;
    socket = new WebSocket(url, ["hostler", `bearer.${credential.get()?.secret}`]);
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      terminal.reset();
      sendSize();
    };
    socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
      if (typeof data === "string") isOver ||= JSON.parse(data).ended === true;
      else if (undrawn > MOST_UNDRAWN_BYTES) socket?.close();
      else {
        undrawn += data.byteLength;
        terminal.write(new Uint8Array(data), () => {
          undrawn -= data.byteLength;
        });
      }
    };
    socket.onclose = () => {
      doubtDaemon();
      reconnect();
    };
  };
  const connectIfSafe = () => confirmDaemon().then(() => isOver || connect(), reconnect);
  const reconnect = () => {
    if (!isOver) retry = setTimeout(connectIfSafe, RECONNECT_MS);
  };
  void connectIfSafe();

  const listeners = [
    terminal.onData((text) => send(new TextEncoder().encode(text))),
    terminal.onBinary((text) => send(Uint8Array.from(text, (byte) => byte.charCodeAt(0)))),
    terminal.onResize(sendSize),
  ];
  return () => {
    isOver = true;
    clearTimeout(retry);
    if (socket) socket.onmessage = null;
    socket?.close();
    for (const listener of listeners) listener.dispose();
  };
}
