import type { Block } from "../api/types";
import { baseName, bytes, randomId } from "../lib/format";

/** Base64 takes this to just under the daemon's limit for a prompt. */
const MOST_BYTES = 22 * 1024 * 1024;
const MOST_FILES = 20;
export const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export interface Attachment {
  id: string;
  name: string;
  bytes: number;
  block: Block;
}

function base64(file: File): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",").pop() ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
}

async function blockOf(file: File): Promise<Block> {
  const mimeType = file.type || "application/octet-stream";
  if (PICTURES.includes(mimeType)) return { type: "image", mimeType, data: await base64(file) };
  if (mimeType.startsWith("audio/")) return { type: "audio", mimeType, data: await base64(file) };
  const uri = `attachment:///${encodeURIComponent(file.name)}`;
  try {
    const text = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    return { type: "resource", resource: { uri, text } };
  } catch {
    return { type: "resource", resource: { uri, mimeType, blob: await base64(file) } };
  }
}

export async function read(files: File[], beside: Attachment[]): Promise<Attachment[]> {
  const sizes = [...files.map(({ size }) => size), ...beside.map(({ bytes }) => bytes)];
  if (sizes.length > MOST_FILES || sizes.reduce((sum, size) => sum + size, 0) > MOST_BYTES) {
    throw new Error(`a prompt takes at most ${MOST_FILES} files, of ${bytes(MOST_BYTES)} in all`);
  }
  return Promise.all(
    files.map(async (file) => ({
      id: randomId(),
      name: file.name,
      bytes: file.size,
      block: await blockOf(file),
    })),
  );
}

export function attachmentOf(block: Block): Attachment {
  const name = block.type === "resource" ? baseName(block.resource.uri) : block.type;
  return { id: randomId(), name, bytes: JSON.stringify(block).length, block };
}
