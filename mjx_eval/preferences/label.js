// The labelling page. It moves on only once the server says that the vote is on disk.
const LOOK_MS = 700; // a press sooner than this was meant for the pair before
const PATIENCE_MS = 15_000;

const find = (selector) => document.querySelector(selector);
const buttons = [...document.querySelectorAll("#answers button")];
const replay = new Replay(find("#replay"));
let shown = null;
let asking = false;
let unlocking = 0;

/** The server said no, so nothing has changed. After any other error that is unknown. */
class Refusal extends Error {}

function lock() {
  clearTimeout(unlocking);
  for (const button of buttons) button.disabled = true;
}

function unlock() {
  for (const button of buttons) {
    button.disabled = !(button.dataset.answer ? shown?.pair : shown?.latest);
  }
}

async function post(action, request) {
  const signal = AbortSignal.timeout(PATIENCE_MS);
  let reply, text;
  try {
    reply = await fetch(action, { method: "POST", body: JSON.stringify(request), signal });
    text = await reply.text();
  } catch {
    throw new Error("The server does not answer. If it has stopped, start it and open its new link.");
  }
  if (!reply.ok) throw new Refusal(text);
  return JSON.parse(text);
}

/** Every request names its pair, so sending one again is safe. `receipt` words the success. */
async function ask(action, request, receipt = () => "") {
  if (asking) return;
  asking = true;
  lock();
  find("#receipt").textContent = "";
  try {
    const state = await post(action, request);
    find("#receipt").textContent = receipt(state);
    await show(state);
    find("#problem").hidden = true;
    unlocking = setTimeout(unlock, LOOK_MS);
  } catch (error) {
    const refused = error instanceof Refusal;
    find("#reason").textContent = error.message;
    find("#problem").hidden = false;
    find("#retry").hidden = refused;
    find("#retry").onclick = () => ask(action, request, receipt);
    if (refused) unlock();
  }
  asking = false;
}

async function show(state) {
  const { judge, pair, done, waiting, damaged } = state;
  sessionStorage.judge = judge;
  find("#enter").hidden = true;
  find("main").hidden = find("#leave").hidden = false;
  find("#replay").hidden = !pair;
  replay.pause();
  if (pair) {
    await replay.load([
      { title: "Left", qpos: state.left },
      { title: "Reference", qpos: state.reference, colour: "#8b95a5" },
      { title: "Right", qpos: state.right },
    ]);
    replay.play();
  }
  find("#finished").hidden = Boolean(pair || waiting);
  find("#taken").hidden = Boolean(pair || !waiting);
  find("#damaged").hidden = !damaged;
  find("#damaged").textContent = `Damaged pairs left out: ${damaged}. The server's terminal names them.`;
  find("#count").textContent = `${judge}: ${done} done, ${waiting} to go`;
  shown = state;
}

const wording = (answer) => find(`[data-answer="${answer}"] span`).textContent;

function vote(answer) {
  const { judge, pair } = shown;
  ask("vote", { judge, pair, answer }, ({ done }) => `Saved vote ${done}: ${wording(answer)}`);
}

function undo() {
  const { judge, done, latest } = shown;
  ask("undo", { judge, pair: latest.pair }, () => `Took back vote ${done}: ${wording(latest.answer)}`);
}

for (const button of buttons) {
  button.onclick = (event) => {
    if (event.detail > 1) return; // the rest of a double-click
    if (button.dataset.answer) vote(button.dataset.answer);
    else undo();
  };
}

function step(frames) {
  replay.pause();
  replay.seek(replay.frame + frames);
}

const steps = new Map([["arrowleft", () => step(-1)], ["arrowright", () => step(1)]]);
const commands = new Map([[" ", () => (replay.playing ? replay.pause() : replay.play())]]);
for (const button of buttons) {
  for (const key of button.dataset.keys.split(" ")) commands.set(key, () => button.click());
}

document.onkeydown = (event) => {
  if (!shown || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  // Only stepping repeats: a held letter, or Enter on a button, would vote on pairs unseen.
  if (steps.has(key) || commands.has(key) || (key === "enter" && event.repeat)) event.preventDefault();
  steps.get(key)?.();
  if (!event.repeat) commands.get(key)?.();
};

find("#enter").onsubmit = (event) => {
  event.preventDefault();
  document.activeElement.blur();
  ask("show", { judge: find("#name").value });
};

find("#look").onclick = () => ask("show", { judge: shown.judge });

find("#leave").onclick = () => {
  sessionStorage.clear();
  location.reload();
};

if (sessionStorage.judge) ask("show", { judge: sessionStorage.judge });
