const byId = (id) => document.getElementById(id);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const LABELLED_SEGMENTS = 64;
const FAINT = 0.02; // a gated map's weights are not shown as if they were larger
const FULL = 0.2;

let shown = null; // the server's last reply
let picked = new Set(); // the segments that were clicked
let query = null; // the word that was chosen, if the answer is a caption
let asked = 0;

async function ask(attention = null) {
  if (!byId("choice").reportValidity()) return;
  const turn = ++asked;
  const question = { run: +byId("run").value, example: +byId("example").value, attention, query };
  document.querySelector("main").ariaBusy = "true";
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch("ask", { method: "POST", headers, body: JSON.stringify(question) });
    const reply = await response.json();
    if (turn !== asked) return; // a later question has overtaken this one
    byId("problem").textContent = response.ok ? "" : reply.detail;
    if (response.ok) show(reply, attention !== null);
  } catch {
    byId("problem").textContent = "No answer came. Is `sdc inspect` still running?";
  }
  document.querySelector("main").ariaBusy = "false";
}

function show(reply, edited) {
  shown = reply;
  const { now, own, labels } = reply;
  const isCaption = now.correct === null;
  if (reply.words) showWords(reply);
  else showSegments(reply);
  let answer = isCaption
    ? `says “${now.answer}”`
    : `answers ${now.answer}, which is ${now.correct ? "right" : `wrong: the label is ${labels}`}`;
  if (reply.mayBlock) {
    const was = edited ? `, against ${percent(own.probability)} with its own` : "";
    const whose = reply.known ? "the right answer" : "the answer to explain";
    answer = `answers “${now.answer}”. It gives ${whose}, “${labels}”, ${percent(now.probability)}${was}`;
  }
  byId("click").parentNode.hidden = !reply.mayBlock;
  let mass = now.mass === null ? "There is no evidence" : `${percent(now.mass)} of the weight is on the evidence`;
  if (reply.gated && Math.max(...now.attention) < FAINT) mass = "The maps are empty, or nearly";
  const word = reply.queries.length ? ` for “${reply.queries[reply.query]}”` : "";
  byId("answer").textContent = `With ${edited ? "your" : "its own"} attention it ${answer}. ${mass}${word}.`;
  byId("oracle").disabled = byId("masked").disabled = now.mass === null;
  byId("zero").hidden = !reply.gated;
  byId("flat").hidden = !!reply.onlyBlocks;
  byId("how").textContent = reply.onlyBlocks
    ? `Click segments to block them. For this model, ${reply.onlyBlocks}.`
    : byId("click").value
      ? "Click segments to block them."
      : "Click a segment to put the attention on it, and more to share it among them.";
  byId("shares").parentNode.hidden = !now.shares.length;
  if (isCaption) showCaption(reply);
  const before = new Map(own.shares);
  byId("shares").replaceChildren();
  for (const [name, share] of now.shares) {
    const row = byId("shares").insertRow();
    row.append(element("th", { scope: "row", textContent: name }));
    row.insertCell().append(percent(share), element("progress", { value: share, ariaHidden: "true" }));
    row.insertCell().append(before.has(name) ? percent(before.get(name)) : "–");
  }
}

function showCaption(reply) {
  const holder = byId("words");
  if (holder.children.length !== reply.queries.length) {
    holder.replaceChildren(...reply.queries.map((_, x) => element("button", { onclick: () => choose(x) })));
  }
  [...holder.children].forEach((button, index) => {
    Object.assign(button, { textContent: reply.queries[index], ariaPressed: index === reply.query });
  });
  const references = reply.labels.map((text) => element("li", { textContent: `Reference: ${text}` }));
  byId("references").replaceChildren(...references);
}

function showWords({ words, question, evidence, now }) {
  const holder = byId("text");
  byId("passage").hidden = false;
  byId("drawing").hidden = true;
  byId("question").textContent = question ?? "";
  if (holder.textContent !== words.join("") || holder.children.length !== words.length) {
    const button = (word, x) => element("button", { textContent: word.trimEnd(), onclick: () => pick(x) });
    holder.replaceChildren(...words.flatMap((word, x) => [button(word, x), word.slice(word.trimEnd().length)]));
  }
  const top = Math.max(...now.attention);
  [...holder.children].forEach((button, index) => {
    button.style.setProperty("--w", now.attention[index] / top);
    button.className = evidence[index] ? "marked" : "";
    Object.assign(button, { ariaPressed: picked.has(index), title: percent(now.attention[index]) });
  });
}

function showSegments({ image, regions, evidence, now, gated }) {
  byId("picture").src = image;
  const holder = byId("segments");
  // The buttons stay, so that the keyboard's focus does.
  if (holder.children.length !== regions.length) {
    holder.replaceChildren(...regions.map((_, x) => element("button", { onclick: () => pick(x) })));
  }
  holder.className = regions.length > LABELLED_SEGMENTS ? "crowded" : "";
  const top = Math.max(...now.attention, gated ? FULL : 0);
  const flat = Math.min(...now.attention) === top;
  [...holder.children].forEach((button, index) => {
    const [x, y, w, h] = regions[index];
    const weight = now.attention[index];
    const veil = document.body.dataset.deepestVeil * (1 - weight / top);
    button.style.cssText = `--x:${x};--y:${y};--w:${w};--h:${h};--veil:${veil}`;
    button.className = `segment ${weight === top && !flat ? "top" : ""} ${evidence[index] ? "evidence" : ""}`;
    button.ariaPressed = picked.has(index);
    button.ariaLabel = `Segment ${index}, weight ${weight.toFixed(2)}${evidence[index] ? ", evidence" : ""}`;
    button.replaceChildren(element("b", { textContent: weight.toFixed(2) }));
  });
}

function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

function pick(index) {
  if (!picked.delete(index)) picked.add(index);
  const chosen = shown.evidence.map((_, x) => +picked.has(x));
  ask(picked.size ? (shown.onlyBlocks || byId("click").value ? blocking(chosen) : chosen) : null);
}

function blocking(segments) {
  const left = shown.own.attention.map((weight, x) => (segments[x] ? 0 : weight));
  return left.some(Boolean) ? left : segments.map((blocked) => +!blocked);
}

function replace(attention = null) {
  picked = new Set();
  ask(attention);
}

function choose(word = null) {
  query = word;
  replace();
}

function onEvidence() {
  return shown.onlyBlocks ? blocking(shown.evidence.map((share) => !share)) : shown.evidence;
}

function offEvidence() {
  if (shown.onlyBlocks) return blocking(shown.evidence);
  const elsewhere = shown.evidence.map((share) => 1 - share);
  const masked = elsewhere.map((share, x) => share * shown.own.attention[x]);
  return masked.some(Boolean) ? masked : elsewhere;
}

function step(by) {
  byId("example").stepUp(by);
  choose();
}

byId("choice").onchange = () => choose();
byId("choice").onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("own").onclick = () => replace();
byId("oracle").onclick = () => replace(onEvidence());
byId("masked").onclick = () => replace(offEvidence());
byId("zero").onclick = () => replace(shown.evidence.map(() => 0));
byId("flat").onclick = () => replace(shown.evidence.map(() => 1));
ask();
