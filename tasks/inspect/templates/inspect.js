// All that is chosen lives in the address, so a reload, Back and a sent link show the same.
const byId = (id) => document.getElementById(id);
const START = { run: "0", beside: "", example: "0", edit: "", word: "", besideWord: "", click: "on" };
const SIDES = [["run", "word"], ["beside", "besideWord"]];
const panes = SIDES.map(([, word]) => new Pane({ pick, choose: (index) => go({ [word]: index, edit: "" }) }));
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
  go({ edit: "", word: "", besideWord: "", ...changes });
}

function picked() {
  return new Set(state().edit.split(":")[1]?.split(",").map(Number));
}

function pick(index) {
  const segments = picked();
  if (!segments.delete(index)) segments.add(index);
  go({ edit: segments.size ? `${state().click}:${[...segments]}` : "" });
}

// Calls `use` with the replies, unless a later question has overtaken these.
async function ask(path, questions, use) {
  const turn = ++turns;
  const post = async (question) => {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(question) };
    const response = await fetch(path, options).catch(() => Promise.reject(Error("No answer came. Is sdc inspect still running?")));
    const reply = await response.json();
    if (!response.ok) throw Error(typeof reply.detail === "string" ? reply.detail : "The address names no example.");
    return reply;
  };
  document.querySelector("main").ariaBusy = "true";
  const replies = await Promise.all(questions.map(post)).catch((error) => error);
  if (turn !== turns) return;
  document.querySelector("main").ariaBusy = "false";
  byId("problem").textContent = replies.message ?? "";
  if (!replies.message) use(replies);
}

function update() {
  const now = state();
  byId("searched").textContent = "";
  for (const id of ["run", "beside", "example", "click"]) byId(id).value = now[id];
  for (const button of byId("presets").children) button.ariaPressed = button.value === now.edit;
  const sides = SIDES.filter(([run]) => now[run]);
  if (byId("panes").children.length !== sides.length) byId("panes").replaceChildren(...sides.map((_, n) => panes[n].root));
  sides.forEach(([run], n) => {
    const title = `${byId(run).selectedOptions[0]?.text}: example ${now.example}`;
    if (panes[n].part("h2").textContent !== title) panes[n].clear(title);
    panes[n].part(".answer").textContent = "Asking…";
  });
  const questions = sides.map(([run, word]) => ({ run: now[run], example: now.example, attention: now.edit || null, query: now[word] || null }));
  ask("ask", questions, (replies) => {
    replies.forEach((reply, n) => panes[n].show(reply, !!now.edit, picked()));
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

byId("choice").onchange = ({ target }) => target.reportValidity() && open({ [target.id]: target.value });
byId("choice").onsubmit = (event) => event.preventDefault();
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("wrong").onclick = () =>
  ask("wrong", [{ run: state().run, example: state().example }], ([{ example, note }]) => {
    if (`${example}` !== state().example) open({ example });
    byId("searched").textContent = note;
  });
for (const button of byId("presets").children) button.onclick = () => go({ edit: button.value });
onpopstate = update;
update();
