// Attention over a picture, as SVG. report/gallery.py makes the pictures and the views.
const COLOURS = { evidence: "#1f8fff", attention: "#ffa90e", edit: "#9b27d9", ink: "#1f2430" };
const SIDE = 200; // a drawing's width, in its own units
const FEW_SEGMENTS = 16; // which then have borders, and room for their weights
const LARGE = 500; // pixels; so wide a drawing is shown twice as large, with finer marks
const DEEPEST_VEIL = 0.7;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function heightOf(picture) {
  return (SIDE * picture.size[1]) / picture.size[0];
}

// The edges that only one of these boxes has.
function outline(boxes) {
  const edges = new Set();
  for (const { x, y, width, height } of boxes) {
    const [left, top, right, bottom] = [x, y, x + width, y + height].map((end) => Math.round(end + 0.123));
    for (const edge of [`M${left} ${top}H${right}`, `M${left} ${bottom}H${right}`, `M${left} ${top}V${bottom}`, `M${right} ${top}V${bottom}`]) {
      if (!edges.delete(edge)) edges.add(edge);
    }
  }
  return [...edges].join("");
}

// `crop` is the part to show, in shares; `edit` holds weights to show as frames.
function drawMap(picture, view, { labelled = false, crop = [0, 0, 1, 1], edit = null } = {}) {
  const scale = ([x, y, w, h]) => ({ x: x * SIDE, y: y * heightOf(picture), width: w * SIDE, height: h * heightOf(picture) });
  const boxes = picture.regions.map(scale);
  const image = { href: picture.url, ...scale([0, 0, 1, 1]), preserveAspectRatio: "none" };
  if (picture.size[0] < 100) image.style = "image-rendering: pixelated";
  const svg = shape("svg", { viewBox: Object.values(scale(crop)).join(" "), overflow: "hidden" }, shape("image", image));
  const [isTinted, largest] = [picture.grey && boxes.length > FEW_SEGMENTS, Math.max(...(edit ?? [0]))];
  const veils = shape("g", { fill: isTinted ? COLOURS.attention : "white", "shape-rendering": "crispEdges" });
  boxes.forEach((box, index) => {
    const share = Math.min(1, Math.max(view.attention[index] / view.scale, edit && !isTinted ? edit[index] / largest || 0 : 0));
    const opacity = DEEPEST_VEIL * (isTinted ? share : 1 - share);
    veils.append(shape("rect", { ...box, opacity: opacity.toFixed(2) }));
  });
  svg.append(veils);
  if (boxes.length <= FEW_SEGMENTS) svg.append(...boxes.map((box) => shape("rect", { ...box, fill: "none", stroke: "#d9dce3" })));
  const unit = picture.size[0] >= LARGE ? 0.5 : 1;
  const line = Math.min(2.5 * unit, boxes[0].width / 6);
  const pen = { fill: "none", stroke: COLOURS.evidence, "stroke-width": line };
  const covered = (least) => outline(boxes.filter((_, index) => view.evidence[index] >= least));
  if (view.evidence.some(Boolean)) {
    svg.append(shape("path", { ...pen, class: "touched", d: covered(1e-9), "stroke-dasharray": line }));
    svg.append(shape("path", { ...pen, class: "evidence", d: covered(0.5), "stroke-linecap": "square" }));
  }
  for (const { x, y, width, height } of view.peaks.map((index) => boxes[index])) {
    const inside = { x: x + line, y: y + line, width: width - 2 * line, height: height - 2 * line };
    svg.append(shape("rect", { ...pen, ...inside, stroke: COLOURS.ink, "stroke-width": 1.5 * line }));
    svg.append(shape("rect", { ...pen, ...inside, class: "top", stroke: COLOURS.attention }));
  }
  boxes.forEach(({ x, y, width, height }, index) => {
    if (edit?.[index] > 0) {
      const thick = 0.12 * Math.min(width, height, 30) * Math.sqrt(edit[index] / largest);
      const frame = { x: x + thick / 2, y: y + thick / 2, width: width - thick, height: height - thick };
      svg.append(shape("rect", { ...frame, class: "edit", fill: "none", stroke: COLOURS.edit, "stroke-width": thick }));
    }
    if (labelled) {
      const weight = shape("text", { x: 5, y: 13, "font-size": 9, fill: COLOURS.ink }, view.attention[index].toFixed(2));
      const plate = shape("rect", { x: 4, y: 4, width: 23, height: 11, fill: "white" });
      svg.append(shape("g", { transform: `translate(${x} ${y}) scale(${unit})` }, plate, weight));
    }
  });
  return svg;
}
