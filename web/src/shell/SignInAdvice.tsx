import { hasKeyboard } from "../lib/keys";
import { isLoopback } from "../lib/loopback";
import { CopyButton } from "../ui/Button";

/** Where to get a sign-in link. A phone has no terminal, and `hostler open` would not open it there. */
export function SignInAdvice() {
  if (!hasKeyboard()) {
    return (
      <p className="muted sign-in-advice">
        On a computer that is signed in, open <strong>Settings</strong>, choose{" "}
        <strong>Sign in a phone</strong>, and scan the code with this device.
      </p>
    );
  }
  const command = isLoopback ? "hostler open" : "hostler open --print";
  return (
    <>
      <p className="muted sign-in-advice">
        Run this in a terminal on Hostler's machine
        {isLoopback ? "." : ", and paste its link below."}
      </p>
      <span className="command">
        <code>{command}</code>
        <CopyButton text={command} />
      </span>
    </>
  );
}
