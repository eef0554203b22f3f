import { useState } from "react";
import { useStore } from "../lib/store";
import { signIn, signInProblem } from "../state/signIn";
import { Button, CopyButton } from "../ui/Button";
import { Problem } from "../ui/Problem";

export function SignedOut() {
  const problem = useStore(signInProblem);
  const [link, setLink] = useState("");
  return (
    <main className="signed-out welcome">
      <header>
        <img src="/icon.svg" alt="" />
        <h1>Sign in to Hostler</h1>
        <p className="muted">Run this in a terminal on Hostler's machine.</p>
      </header>
      <span className="command">
        <code>hostler open</code>
        <CopyButton text="hostler open" />
      </span>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void signIn(link.trim().split("sign-in=").pop() ?? "");
        }}
      >
        <input
          className="field"
          aria-label="Sign-in link"
          placeholder="Or paste a sign-in link"
          autoComplete="off"
          value={link}
          onChange={(event) => setLink(event.target.value)}
        />
        <Button type="submit" disabled={!link.trim()}>
          Sign in
        </Button>
      </form>
      {problem && <Problem failure={{ message: problem }} />}
    </main>
  );
}
