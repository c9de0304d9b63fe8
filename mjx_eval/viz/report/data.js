// What the page was given, and how its parts word it.
const $ = (id) => document.getElementById(id);
const DATA = JSON.parse($("data").textContent);
const RUNS = shortNames(DATA.runs.map(({ name }) => name), 30).map((shortName, number) => ({
  ...DATA.runs[number],
  number,
  shortName,
}));

const figureText = ({ scale, decimals }, value) => value == null ? "-" : (scale * value).toFixed(decimals);
const figureLabel = (figure) => `${figure.label}\u00a0${figure.better === "higher" ? "\u2191" : "\u2193"}`;
const swatch = ({ colour }) => html("span", { class: "swatch", style: `background:${colour}` });
const outcomeCell = (result) => html("span", { class: result.success ? "" : "failed" }, result.outcome);
const duration = (clip) => (clip.frames / REPLAY_ROBOT.fps).toFixed(1);
