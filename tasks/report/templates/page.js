// A mail preview runs no script, and may not honour <noscript> either.
for (const part of document.querySelectorAll(".scripted")) part.hidden = false;
for (const part of document.querySelectorAll(".unscripted")) part.remove();

// The files are in the page. A figure's SVG is its picture, and an audit's page opens in place.
for (const link of document.querySelectorAll("a[data-picture]")) link.href = link.closest("figure").querySelector("img").src;
for (const link of document.querySelectorAll("a.page")) {
  link.onclick = async (event) => {
    event.preventDefault();
    location.assign(URL.createObjectURL(await (await fetch(link.href)).blob()));
  };
}

const theme = document.getElementById("theme");
const setTheme = (dark) => {
  theme.ariaPressed = dark;
  document.documentElement.style.colorScheme = dark ? "dark" : "light";
};
// A sandboxed page may not use the storage, and then keeps its theme only until it is reloaded.
const withStorage = (use) => {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
};
const kept = withStorage((storage) => storage.getItem("sdc-theme"));
if (kept) setTheme(kept === "dark");
else theme.ariaPressed = matchMedia("(prefers-color-scheme: dark)").matches;
theme.onclick = () => {
  setTheme(theme.ariaPressed !== "true");
  withStorage((storage) => storage.setItem("sdc-theme", document.documentElement.style.colorScheme));
};
