import "./styles/index.css";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { queryClient } from "./api/queryClient";
import { dropStrayInput } from "./lib/strayInput";
import { App } from "./shell/App";
import { signInFromAddress } from "./state/signIn";
import { applyTheme } from "./state/theme";

applyTheme();
dropStrayInput();
// A link that is pasted into an open tab changes only the fragment.
addEventListener("hashchange", signInFromAddress);

void signInFromAddress().then(() => {
  createRoot(document.getElementById("root") as HTMLElement).render(
    <QueryClientProvider client={queryClient}>
      <App />
    </QueryClientProvider>,
  );
});
