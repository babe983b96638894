// One model's view of one example.
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const SMALLEST_TARGET = 28; // pixels; with smaller segments, the picture is cut to them
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Pane {
  constructor({ pick, choose }) {
    this.root = document.getElementById("pane").content.firstElementChild.cloneNode(true);
    Object.assign(this, { pick, choose });
    for (const group of [".segments", ".text", ".queries"]) this.part(group).onkeydown = moveByArrow;
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  clear(title) {
    this.part("h2").textContent = this.title = title;
    this.part(".answer").style.minHeight = "";
    for (const name of [".answer", ".shares", ".picture", ".segments", ".text", ".queries", ".before", ".question", ".references", ".decoding"]) {
      this.part(name).replaceChildren();
    }
  }

  // The box keeps its height, or the map would move from under the pointer.
  say(...parts) {
    const answer = this.part(".answer");
    answer.style.minHeight = `${answer.offsetHeight}px`;
    answer.replaceChildren(...parts);
  }

  show(reply, edit, picked) {
    const edited = !!edit && !reply.lacks;
    if (reply.name) this.part("h2").replaceChildren(this.title, element("small", { dir: "auto" }, reply.name));
    this.part(".question").textContent = reply.question;
    this.part(".decoding").textContent = reply.decoding;
    this.part(".drawing").hidden = !!reply.words;
    this.part(".partly").hidden = !!reply.words || !reply.view.evidence.some((share) => share > 0 && share < 0.5);
    const buttons = reply.words ? this.showWords(reply, edited) : this.showSegments(reply, edited);
    buttons.forEach((button, index) => (button.ariaPressed = edited && picked.has(index)));
    this.showQueries(reply);
    const references = reply.decoding ? reply.labels : [];
    this.part(".references").replaceChildren(...references.map((text) => element("li", {}, `Reference: ${text}`)));
    const lacking = edit && reply.lacks ? `This caption has no “${reply.lacks}”, so it is not edited. ` : "";
    this.say(lacking, ...describe(reply, edited));
    this.showShares(reply);
  }

  // The words that the model says now. Choosing one goes back to its own caption, at that place.
  showQueries({ queries, query, now, own, changed, decoding }) {
    const words = queries.length && decoding ? now.answer.split(" ").filter(Boolean) : queries;
    const choose = (index) => this.choose(Math.min(index, this.ownWords - 1));
    this.ownWords = queries.length;
    fill(this.part(".queries"), words.length, choose).forEach((button, index) => {
      Object.assign(button, { textContent: words[index], ariaPressed: index === query });
      button.classList.toggle("changed", changed.includes(index));
    });
    this.part(".before").textContent = decoding && now.answer !== own.answer ? `With its own attention it said “${own.answer}”.` : "";
  }

  showSegments({ picture, view, now }, edited) {
    const crop = cropOf(picture.regions, this.part(".drawing").clientWidth);
    this.part(".picture").replaceChildren(drawMap(picture, view, { crop, edit: edited ? now.attention : null }));
    const buttons = fill(this.part(".segments"), picture.regions.length, this.pick);
    buttons.forEach((button, index) => {
      const [x, y, w, h] = picture.regions[index].map((share, n) => (share - (n < 2 ? crop[n] : 0)) / crop[2 + (n % 2)]);
      const [weight, share] = [now.attention[index].toFixed(2), view.evidence[index]];
      button.className = "segment";
      button.style.cssText = `--x:${x};--y:${y};--w:${w};--h:${h}`;
      button.ariaLabel = button.title = `Segment ${index}, weight ${weight}${share ? `, ${Math.round(100 * share)}% evidence` : ""}`;
      button.replaceChildren(element("b", {}, weight));
    });
    return buttons;
  }

  showWords({ words, view, now }, edited) {
    const buttons = fill(this.part(".text"), words.length, this.pick, (x) => words[x].slice(words[x].trimEnd().length));
    const largest = Math.max(...now.attention);
    buttons.forEach((button, index) => {
      button.style.setProperty("--w", view.attention[index] / view.scale);
      button.classList.toggle("marked", view.evidence[index] > 0);
      button.classList.toggle("edited", edited && now.attention[index] >= largest / 2);
      Object.assign(button, { textContent: words[index].trimEnd(), title: percent(now.attention[index]) });
    });
    return buttons;
  }

  showShares({ now, own }) {
    const [body, before] = [this.part(".shares"), new Map(own.shares)];
    body.parentNode.hidden = !now.shares.length;
    body.replaceChildren();
    for (const [name, share] of now.shares) {
      const row = body.insertRow();
      row.append(element("th", { scope: "row" }, name));
      row.insertCell().append(percent(share), element("progress", { value: share, ariaHidden: "true" }));
      row.insertCell().append(before.has(name) ? percent(before.get(name)) : "–");
    }
  }
}

// What the model answers, and whether that is right. It gives text, and any words that are marked.
function describe(reply, edited) {
  const { now } = reply;
  let mass = now.mass === null ? "There is no evidence" : `${percent(now.mass)} of the weight is on the evidence`;
  if (now.empty) mass = "The maps are empty, or nearly";
  const word = reply.queries.length ? ` for “${reply.queries[reply.query]}”` : "";
  const answer = reply.decoding ? describeCaption(reply) : [reply.mayBlock ? describeAudited(reply, edited) : describeLabel(reply)];
  const wrong = reply.decoding && now.correct === false ? ` ${whyWrong(now)}` : "";
  return [`With ${edited ? "your" : "its own"} attention it `, ...answer, `. ${mass}${word}.${wrong}`];
}

function describeLabel({ now, labels }) {
  return `answers ${now.answer}, which is ${now.correct ? "right" : `wrong: the label is ${labels}`}`;
}

function describeCaption({ now, changed }) {
  const words = now.answer.split(" ").flatMap((word, n) => [n ? " " : "", changed.includes(n) ? element("mark", {}, word) : word]);
  return ["says “", ...words, "”"];
}

function whyWrong({ absent }) {
  const words = absent.map((word) => `“${word}”`).join(" or ");
  return `The caption is wrong: ${words ? `the picture has no ${words}` : "it does not say what the references say"}.`;
}

function describeAudited({ now, own, labels, known, measure }, edited) {
  if (measure) return `gives a ${measure} of ${now.score.toFixed(3)}${edited ? `, against ${own.score.toFixed(3)} with its own` : ""}`;
  const probability = `${percent(now.probability)}${edited ? `, against ${percent(own.probability)} with its own` : ""}`;
  if (!known) return `answers “${now.answer}”. It gives the answer to explain, “${labels}”, ${probability}`;
  const outcome = now.correct ? "right" : "wrong";
  let answer = `answers “${now.answer}”, which is ${outcome}`;
  if (now.slip) answer += `: it has “${now.slip[0]}” in place of “${now.slip[1]}”`;
  if (now.foil) {
    const [foil, share] = now.foil;
    const [more, less] = now.correct ? [labels, foil] : [foil, labels];
    answer = `prefers “${more}” to “${less}”, which is ${outcome}. Its top token is “${now.answer}”, and “${foil}” gets ${percent(share)}`;
  }
  return `${answer}. The right answer, “${labels}”, gets ${probability}`;
}

// The buttons stay through an edit, so that the keyboard's focus does. One is a tab stop.
function fill(holder, count, onclick, after = () => "") {
  if (holder.children.length !== count) {
    const button = (index) => element("button", { tabIndex: index ? -1 : 0, onclick: () => onclick(index), onfocus: rove });
    holder.replaceChildren(...Array.from({ length: count }, (_, index) => [button(index), after(index)]).flat());
  }
  return [...holder.children];
}

function rove({ target }) {
  for (const button of target.parentNode.children) button.tabIndex = button === target ? 0 : -1;
}

// To the nearest button in that direction, or from a line's end to the next line.
function moveByArrow(event) {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [across, down] = ARROWS[event.key];
  const from = event.target.getBoundingClientRect();
  const distance = (button) => {
    const to = button.getBoundingClientRect();
    const [x, y] = [(to.left + to.right - from.left - from.right) / 2, (to.top + to.bottom - from.top - from.bottom) / 2];
    const [ahead, aside] = [x * across + y * down, Math.abs(x * down + y * across)];
    return ahead > 1 && (down || aside < from.height / 2) ? ahead + 2 * aside : Infinity;
  };
  const [[nearest, least]] = [...event.currentTarget.children].map((x) => [x, distance(x)]).sort((a, b) => a[1] - b[1]);
  const following = across > 0 ? event.target.nextElementSibling : across < 0 && event.target.previousElementSibling;
  (least < Infinity ? nearest : following || event.target).focus();
}

function cropOf(regions, pixels) {
  if (regions[0][2] * pixels >= SMALLEST_TARGET) return [0, 0, 1, 1];
  const [left, top] = [0, 1].map((n) => Math.min(...regions.map((box) => box[n])));
  const [right, bottom] = [0, 1].map((n) => Math.max(...regions.map((box) => box[n] + box[n + 2])));
  return [left, top, right - left, bottom - top];
}
