import { api, credential, data, failureOf } from "../api/client";
import { Store } from "../lib/store";

/** Why the last link did not sign this browser in. */
export const signInProblem = new Store<string | null>(null);

/** The directory that `hostler open` was run in, as the first choice of project. */
export const openedFrom = new URLSearchParams(location.search).get("project");

export async function signIn(code: string): Promise<void> {
  try {
    const { name, secret } = await data(api.POST("/v1/sign-in", { body: { code } }));
    credential.set({ name, secret });
    signInProblem.set(null);
  } catch (error) {
    signInProblem.set(failureOf(error).message);
  }
}

/** Spends the code in the address, which is first taken out of the browser's history. */
export async function signInFromAddress(): Promise<void> {
  const code = new URLSearchParams(location.hash.slice(1)).get("sign-in");
  history.replaceState(null, "", location.pathname);
  if (!code) return;
  const former = credential.get();
  await signIn(code);
  const issued = credential.get();
  if (!former || !issued || issued.name === former.name) return;
  // A token that still works is kept: phones that it signed in would be revoked along with it.
  const headers = { Authorization: `Bearer ${former.secret}` };
  if (!(await fetch("/v1/health", { headers }).catch(() => null))?.ok) return;
  await revoke(issued.name).catch(() => {});
  credential.set(former);
}

function revoke(name: string) {
  return api.DELETE("/v1/tokens/{name}", { params: { path: { name } } });
}

export async function signOut(): Promise<void> {
  const name = credential.get()?.name;
  if (name) await revoke(name);
  credential.set(null);
}
