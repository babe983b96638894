// All that is chosen lives in the address, so a reload, Back and a sent link show the same.
const byId = (id) => document.getElementById(id);
// `word` is a place in the caption of the model `lead`. The other model's word is found by its text.
const START = { run: "0", beside: "", example: "0", edit: "", word: "", lead: "run", click: "on" };
const SIDES = ["run", "beside"];
const PATIENCE = 10_000; // milliseconds, after which a silent server is worth a word
const panes = SIDES.map((lead) => new Pane({ pick, choose: (word) => go({ word, lead, edit: "" }) }));
let turns = 0;

function state() {
  return { ...START, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
}

function go(changes) {
  const chosen = Object.entries({ ...state(), ...changes }).filter(([key, value]) => `${value}` !== START[key]);
  history.pushState(null, "", `#${new URLSearchParams(chosen)}`);
  update();
}

function open(changes) {
  go({ edit: "", word: "", lead: "run", ...changes });
}

function picked() {
  return new Set(state().edit.split(":")[1]?.split(",").map(Number));
}

function pick(index) {
  const segments = picked();
  if (!segments.delete(index)) segments.add(index);
  go({ edit: segments.size ? `${state().click}:${[...segments]}` : "" });
}

async function post(path, question) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(question) };
  const response = await fetch(path, options).catch(() => Promise.reject(Error("No answer came. Is sdc inspect still running?")));
  if (response.ok) return response.json();
  if (response.status === 422) throw Error("The address names no example.");
  if (response.status !== 400) throw Error("The model could not answer. The terminal of sdc inspect says why.");
  const { detail } = await response.json();
  throw Error(detail[0].toUpperCase() + detail.slice(1));
}

// Calls `use` with the reply, unless a later question has overtaken this one.
async function wait(asking, use) {
  const turn = ++turns;
  const slow = "No answer has come yet. The model may be slow, or sdc inspect may be suspended.";
  const timer = setTimeout(() => turn === turns && (byId("problem").textContent = slow), PATIENCE);
  document.querySelector("main").ariaBusy = "true";
  const reply = await asking.catch((error) => error);
  clearTimeout(timer);
  if (turn !== turns) return;
  const failed = reply instanceof Error;
  document.querySelector("main").ariaBusy = "false";
  byId("problem").textContent = failed ? reply.message : "";
  byId("again").hidden = !failed;
  if (!failed) return use(reply);
  for (const pane of panes) if (pane.part(".answer").textContent === "Asking…") pane.say(`There is no answer. ${reply.message}`);
}

// Two captioners take the edit at the same word, and one that does not say that word takes none.
async function askEach(now, sides) {
  const ask = (side, attention, query) => post("ask", { run: now[side], example: now.example, attention: attention || null, query });
  const lead = sides.includes(now.lead) ? now.lead : "run";
  const first = await ask(lead, now.edit, now.word || null);
  const follow = async (side) => {
    if (!first.queries.length) return ask(side, now.edit, null);
    const [own, word] = [await ask(side, null, null), first.queries[first.query]];
    const places = [...own.queries.keys()].filter((n) => own.queries[n] === word);
    const [nearest] = places.sort((a, b) => Math.abs(a - first.query) - Math.abs(b - first.query));
    return places.length ? ask(side, now.edit, nearest) : { ...own, lacks: word };
  };
  return Promise.all(sides.map((side) => (side === lead ? first : follow(side))));
}

function update() {
  const now = state();
  byId("searched").textContent = "";
  for (const id of ["run", "beside", "example", "click"]) byId(id).value = now[id];
  for (const button of byId("presets").children) button.ariaPressed = button.value === now.edit;
  const sides = now.beside ? SIDES : ["run"];
  if (byId("panes").children.length !== sides.length) byId("panes").replaceChildren(...sides.map((_, n) => panes[n].root));
  const titles = sides.map((side) => `${byId(side).selectedOptions[0]?.dataset.name ?? "No such choice"}: example ${now.example}`);
  titles.forEach((title, n) => {
    if (panes[n].title !== title) panes[n].clear(title);
    panes[n].say("Asking…");
  });
  document.title = `${titles[0]} · ${document.querySelector("h1").textContent}`;
  wait(askEach(now, sides), (replies) => {
    replies.forEach((reply, n) => panes[n].show(reply, now.edit, picked()));
    offer(replies);
  });
}

// Only the edits that these models can take.
function offer(replies) {
  const [, oracle, masked, flat, zero] = byId("presets").children;
  const reason = replies.find((reply) => reply.onlyBlocks)?.onlyBlocks;
  oracle.disabled = masked.disabled = replies[0].own.mass === null;
  flat.hidden = !!reason;
  zero.hidden = !replies[0].gated;
  byId("click").parentNode.hidden = !replies[0].mayBlock;
  const how = reason || state().click === "off" ? "Click segments to block them." : "Click a segment to put the attention on it, and more to share it among them.";
  byId("how").textContent = `${how} ${reason ? `For this model, ${reason}. ` : ""}The arrow keys move within a map.`;
}

function step(by) {
  byId("example").stepUp(by);
  open({ example: byId("example").value });
}

// An edit belongs to its example, and so outlasts a change of model or head.
function change({ target }) {
  if (!target.reportValidity()) return;
  if (SIDES.includes(target.id)) go({ [target.id]: target.value, ...(!target.value && state().lead === "beside" && { word: "", lead: "run" }) });
  else if (target.id !== "name") open({ [target.id]: target.value });
  else if (target.value) wait(post("find", { name: target.value }), open);
}

byId("choice").onchange = change;
byId("choice").onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("wrong").onclick = () =>
  wait(post("wrong", { run: state().run, example: state().example }), ({ example, note }) => {
    if (`${example}` === state().example) update();
    else open({ example });
    byId("searched").textContent = note;
  });
for (const button of byId("presets").children) button.onclick = () => go({ edit: button.value });
for (const button of document.querySelectorAll("#effects tbody button")) {
  button.onclick = () => {
    go({ run: button.value });
    byId("choice").scrollIntoView();
  };
}
byId("again").onclick = onpopstate = update;
update();
