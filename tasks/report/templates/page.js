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
theme.ariaPressed = matchMedia("(prefers-color-scheme: dark)").matches;
theme.onclick = () => setTheme(theme.ariaPressed !== "true");
