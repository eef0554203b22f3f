import { useState } from "react";
import { useStore } from "../lib/store";
import { signIn, signInProblem } from "../state/signIn";
import { Button } from "../ui/Button";
import { Problem } from "../ui/Problem";
import { SignInAdvice } from "./SignInAdvice";

export function SignedOut() {
  const problem = useStore(signInProblem);
  const [link, setLink] = useState("");
  return (
    <main className="signed-out welcome">
      <header>
        <img src="/icon.svg" alt="" />
        <h1>Sign in to Hostler</h1>
      </header>
      <SignInAdvice />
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
