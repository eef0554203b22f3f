import { saved } from "../lib/saved";

export const theme = saved<"system" | "light" | "dark">("theme", "system");

export function applyTheme(): void {
  const apply = () => document.documentElement.setAttribute("data-theme", theme.get());
  theme.subscribe(apply);
  apply();
}
