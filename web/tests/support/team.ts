// A remote that other people push to, and an agent that answers Hostler's own prompts.

import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Hostler } from "./Hostler";

export const TITLE = "feat: add the thing";
export const BODY = "It was missing.";
/** Words from the prompts that ask for a description, and for the resolution of a conflict. */
export const DESCRIBE = "Describe your work";
export const RESOLVE = "The merge has been begun";

/** A line of script that replies with a description and a commit message. */
export function describing(title = TITLE, body = BODY): string {
  const parts = `<title>${title}</title>\n<description>${body}</description>`;
  return `reply ${JSON.stringify(`\n${parts}\n<commit>fix: follow up</commit>`)}`;
}

/** Makes `main` follow that of `origin`, which by default is a new bare repository. */
export function addOrigin(hostler: Hostler, url?: string): string {
  const origin = url ?? join(hostler.dir, "origin.git");
  if (!url) hostler.git(hostler.dir, "init", "-q", "--bare", "-b", "main", origin);
  hostler.git(hostler.repo, "remote", "add", "origin", origin);
  hostler.git(hostler.repo, "push", "-qu", "origin", "main");
  hostler.onPrompt(DESCRIBE, [describing()]);
  return origin;
}

/** Commits a file on top of `origin`'s `main` in a clone of their own, and pushes it to `branch`. */
export function teammatePushes(hostler: Hostler, path: string, text: string, branch = "main") {
  const clone = join(hostler.dir, "teammate");
  const url = hostler.git(hostler.repo, "remote", "get-url", "origin").trim();
  if (!existsSync(clone)) hostler.git(hostler.dir, "init", "-q", clone);
  hostler.git(clone, "fetch", "-q", url, "main");
  hostler.git(clone, "checkout", "-q", "--detach", "FETCH_HEAD");
  hostler.write(join(clone, path), text);
  hostler.git(clone, "add", ".");
  hostler.git(clone, "commit", "-qm", `Write ${path}`);
  hostler.git(clone, "push", "-q", url, `HEAD:refs/heads/${branch}`);
}
