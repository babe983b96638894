const SCREENFUL = 12; // cards; a caption's strip counts as four

function drawCard(card, picture) {
  const isStrip = "word" in (card.views[0] ?? { word: "" });
  const drawings = card.views.map((view) => {
    const svg = drawMap(picture, view, { labelled: !isStrip && picture.regions.length <= FEW_SEGMENTS });
    Object.assign(svg, { role: "img", ariaLabel: `The attention on example ${card.id} ${view.word ?? ""}` });
    if (!isStrip) return svg;
    const word = view.score ? [element("b", {}, view.word), " ", element("small", {}, view.score)] : [view.word];
    return element("li", {}, svg, element("div", { className: "line" }, ...word));
  });
  const lines = card.lines.map((text, n) => element(n || isStrip ? "div" : "strong", { className: "line", dir: "auto" }, text));
  const className = isStrip ? "strip" : picture.size[0] >= LARGE ? "large" : "";
  return element("figure", { className }, ...(isStrip ? [element("ol", {}, ...drawings)] : drawings), element("figcaption", {}, ...lines));
}

// The cards as the browser has laid them out, so each word is where it is on the screen.
function asSvg(cards, notice) {
  const frame = cards.getBoundingClientRect();
  const height = frame.height + (notice ? 24 : 0);
  const place = (box) => ({ x: box.left - frame.left, y: box.top - frame.top, width: box.width, height: box.height });
  const font = getComputedStyle(cards).fontFamily;
  const svg = shape("svg", { width: frame.width, height, "font-family": font, fill: COLOURS.ink });
  svg.append(shape("rect", { width: frame.width, height, fill: "white" }));
  for (const drawing of cards.querySelectorAll("svg")) {
    const copy = svg.appendChild(drawing.cloneNode(true));
    for (const [name, value] of Object.entries(place(drawing.getBoundingClientRect()))) copy.setAttribute(name, value);
  }
  for (const holder of cards.querySelectorAll(".line, .line *")) {
    const { fontSize, fontWeight } = getComputedStyle(holder);
    for (const node of [...holder.childNodes].filter((child) => child instanceof Text)) {
      for (const { text, box } of linesOf(node)) {
        const { x, y, width, height } = place(box);
        const look = { "font-size": fontSize, "font-weight": fontWeight, textLength: width, lengthAdjust: "spacingAndGlyphs" };
        svg.append(shape("text", { x, y: y + 0.8 * height, ...look }, text));
      }
    }
  }
  if (notice) svg.append(shape("text", { y: height - 6, "font-size": 12 }, notice));
  return new XMLSerializer().serializeToString(svg);
}

function linesOf(node) {
  const range = new Range();
  const lines = [];
  for (const { index, 0: letter } of node.data.matchAll(/\S/gu)) {
    range.setStart(node, lines.at(-1)?.start ?? index);
    range.setEnd(node, index + letter.length);
    const tops = new Set([...range.getClientRects()].map((box) => Math.round(box.top)));
    if (!lines.length || tops.size > 1) {
      range.setStart(node, index);
      lines.push({ start: index });
    }
    Object.assign(lines.at(-1), { text: range.toString(), box: range.getBoundingClientRect() });
  }
  return lines;
}

for (const gallery of document.querySelectorAll(".gallery")) {
  const [form, holder, more, save] = ["form", ".cards", ".more", ".save"].map((x) => gallery.querySelector(x));
  const { name, notice, pictures, cards } = JSON.parse(gallery.querySelector("script").text);
  const screenful = "outcome" in cards[0] ? SCREENFUL : SCREENFUL / 4;
  const show = (count) => {
    const wanted = [...new FormData(form)].filter(([, value]) => value);
    const fitting = cards.filter((card) => wanted.every(([key, value]) => card[key] === value));
    holder.replaceChildren(...fitting.slice(0, count).map((card) => drawCard(card, pictures[card.id])));
    form.querySelector("output").value = `${holder.children.length} of ${fitting.length} examples`;
    more.hidden = fitting.length <= count;
    save.disabled = !fitting.length;
  };
  form.onchange = () => show(screenful);
  more.onclick = () => show(holder.children.length + screenful);
  save.onclick = () => {
    const href = URL.createObjectURL(new Blob([asSvg(holder, notice)], { type: "image/svg+xml" }));
    element("a", { href, download: `${name}-gallery.svg` }).click();
  };
  show(screenful);
}
