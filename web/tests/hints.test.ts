import { expect, test } from "@playwright/test";
import { withControls } from "../src/lib/hints";

test("a hint's commands become the controls that do the same", () => {
  const hints = {
    "`hostler retry a` or a new `hostler send a` releases it": "“Retry” or a prompt releases it",
    "`hostler cancel a` ends it, and `hostler wait a` waits": "“Interrupt” ends it",
    "`hostler wait a` waits for it; then try again": "try again",
    "`hostler wait a` waits for that": "",
    "`hostler ops` lists them, and `hostler ops cancel ID` cancels one":
      "“Cancel” under “In progress” cancels one",
    "`hostler sync a --undo` goes back": "“Undo last sync” goes back",
    "`hostler retry a --at 5pm` carries on": "“Retry later” carries on",
    "`hostler restore` links it again": "“Repair” links it again",
  };
  for (const [hint, shown] of Object.entries(hints)) expect(withControls(hint)).toBe(shown);
});

test("a command that no control stands for is kept", () => {
  for (const hint of [
    "install it with `hostler agents install codex`",
    "`hostler send a --env TOKEN PROMPT` passes it",
    "`hostler prune --older-than 30d` deletes the old ones",
    "`hostler doctor` lists them",
  ]) {
    expect(withControls(hint)).toBe(hint);
  }
});
