// Light or dark: the system's choice, until the button makes another.

import { button } from "./widgets.js";

export function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (localStorage.getItem("theme") ?? (system.matches ? "dark" : "light")) === "dark";
  const element = button("", choose, "quiet");
  function apply() {
    document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
    element.textContent = isDark() ? "Light theme" : "Dark theme";
  }
  function choose() {
    localStorage.setItem("theme", isDark() ? "light" : "dark");
    apply();
  }
  system.addEventListener("change", apply);
  apply();
  return element;
}
