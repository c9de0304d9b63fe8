// The table of clips, and the chosen clip.
const ROWS_AT_ONCE = 100; // more are added on scrolling, which keeps thousands quick to sort
const state = { family: DATA.families[0], clip: null, sort: { column: 0, sign: 1 }, listed: [] };
const replay = new Replay($("replay"));
const tbody = $("clips").tBodies[0];

const shownRuns = () =>
  [...new Set([$("run-a").value, $("run-b").value])]
    .filter((number) => number !== "")
    .map((number) => ({ number, ...DATA.runs[number] }));
const outcomeCell = (result) => html("span", { class: result.success ? "" : "failed" }, result.outcome);
const duration = (clip) => (clip.frames / REPLAY_ROBOT.fps).toFixed(1);

/** Each has a heading, a `key` to sort by, and a cell's contents. */
function columns() {
  const ofRun = (run) => {
    const result = (clip) => clip.results[run.number];
    const tracked = (clip) => result(clip) && result(clip).step / (clip.frames || 1);
    const bar = (clip) => `linear-gradient(90deg, ${run.colour} ${100 * tracked(clip)}%, #dde3ea 0)`;
    const outcome = {
      heading: [swatch(run), run.name],
      text: true,
      key: tracked,
      cell: (clip) => result(clip) && [
        html("span", { class: "tracked", style: `background:${bar(clip)}` }),
        outcomeCell(result(clip)),
      ],
    };
    const figures = DATA.clipFigures.map((figure, i) => ({
      heading: figure.label,
      key: (clip) => result(clip)?.figures[i],
      cell: (clip) => figureText(figure, result(clip)?.figures[i]),
    }));
    return [outcome, ...figures.filter((_, i) => DATA.clipFigures[i].headline)];
  };
  const text = (heading, key) => ({ heading, text: true, key, cell: key });
  return [
    { heading: "Replay", key: (clip) => clip.replay, cell: (clip) => "replay" in clip && "\u25b6" },
    text("Clip", ({ name, family }) => name.slice(name.startsWith(`${family}/`) * (family.length + 1))),
    text("Family", (clip) => clip.family),
    { heading: "Seconds", key: (clip) => clip.frames, cell: duration },
    ...shownRuns().flatMap(ofRun),
  ];
}

/** The choices of the outcome filter, as [label, test]. */
function outcomes() {
  const runs = shownRuns();
  const is = (run, success) => (clip) => clip.results[run.number]?.success === success;
  const only = ([a, b]) => [`only ${a.name} passed`, (clip) => is(a, true)(clip) && is(b, false)(clip)];
  return [
    ["any outcome", () => true],
    ...runs.map((run) => [`${run.name} failed`, is(run, false)]),
    ...runs.map((run) => [`${run.name} passed`, is(run, true)]),
    ...(runs.length > 1 ? [runs, [...runs].reverse()].map(only) : []),
  ];
}

function drawList() {
  const [all, runs, { column, sign }] = [columns(), shownRuns(), state.sort];
  const words = $("search").value.toLowerCase().match(/\S+/g);
  const hasWords = (clip) => {
    if (!words) return true;
    const endings = runs.map((run) => clip.results[run.number]?.outcome);
    const text = [clip.name, clip.family, clip.description, ...endings].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  const alphabet = new Intl.Collator("en", { numeric: true });
  const order = ({ key: a }, { key: b }) => {
    if (a == null || b == null) return (a == null) - (b == null);
    return sign * (typeof a === "string" ? alphabet.compare(a, b) : a - b);
  };
  state.listed = DATA.clips
    .filter((clip) => state.family === DATA.families[0] || clip.family === state.family.name)
    .filter((clip) => "replay" in clip || !$("with-replay").checked)
    .filter(outcomes()[$("outcome").selectedIndex][1])
    .filter(hasWords)
    .map((clip) => ({ clip, key: all[column].key(clip) }))
    .sort(order)
    .map(({ clip }) => clip);
  const [listed, total] = [state.listed, DATA.clips].map(({ length }) => length.toLocaleString("en"));
  $("count").textContent = `${listed} of ${total}`;
  $("clips").tHead.replaceChildren(html("tr", {}, all.map(headingCell)));
  tbody.replaceChildren();
  $("scroller").scrollTop = 0;
  addRows();
}

function headingCell({ heading, text }, column) {
  const sign = column === state.sort.column ? state.sort.sign : 0;
  const onclick = () => {
    state.sort = { column, sign: -sign || 1 };
    drawList();
    $("clips").tHead.querySelectorAll("button")[column].focus();
  };
  const sorted = ["descending", "none", "ascending"][sign + 1];
  const attributes = { class: text ? "text" : "", "aria-sort": sorted };
  return html("th", attributes, html("button", { onclick }, heading));
}

function addRows() {
  const all = columns();
  for (const clip of state.listed.slice(tbody.rows.length, tbody.rows.length + ROWS_AT_ONCE)) {
    const cells = all.map(({ text, cell }) => html("td", { class: text ? "text" : "" }, cell(clip)));
    const title = `${clip.name}\n${clip.description}`.trim();
    const row = html("tr", { tabindex: 0, title, "aria-current": clip === state.clip }, cells);
    row.onfocus = () => {
      tbody.querySelector("[aria-current=true]")?.setAttribute("aria-current", false);
      row.setAttribute("aria-current", true);
      if (clip !== state.clip) drawClip(clip);
    };
    row.onclick = () => $("clip").scrollIntoView({ block: "nearest", behavior: "smooth" });
    row.onkeydown = (event) => {
      const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
      if (next) event.preventDefault();
      next?.focus();
    };
    tbody.append(row);
  }
}

async function unpackAll(arrays) {
  if (!arrays) return undefined;
  const each = async ([name, packed]) => [name, await Replay.unpack(packed)];
  return Object.fromEntries(await Promise.all(Object.entries(arrays).map(each)));
}

/** Without `frame`, it opens at the earliest failure. */
async function drawClip(clip, frame) {
  state.clip = clip;
  const drawing = (state.drawing = Symbol());
  const stored = JSON.parse($(`replay-${clip.replay}`)?.textContent ?? '{"runs": {}}');
  const reference = await unpackAll(stored.reference);
  const shown = [];
  for (const run of shownRuns()) {
    const [result, arrays] = [clip.results[run.number], stored.runs[run.number]];
    if (result) shown.push({ run, result, played: await unpackAll(arrays) });
  }
  if (drawing !== state.drawing) return;
  const panels = shown.filter(({ played }) => played).map((each) => panel(each, reference));
  $("replay").hidden = !panels.length;
  $("no-replay").hidden = panels.length > 0;
  if (!panels.length) replay.pause();
  const seek = (to) => (panels.length ? (replay.pause(), replay.seek(to)) : timelines.moveTo(to));
  const timelines = drawTimelines($("timelines").clientWidth, clip.frames, shown, reference, seek);
  $("timelines").replaceChildren(timelines.element);
  replay.onframe = timelines.moveTo;
  const failures = panels.flatMap(({ failure }) => (failure ? [failure.frame] : []));
  await replay.load(panels, frame ?? (failures.length ? Math.min(...failures) : 0));
  drawClipFigures(shown);
  drawPlausibility(shown.filter(({ played }) => played), reference);
  $("clip-name").textContent = clip.name;
  $("clip-description").textContent = [clip.family, `${duration(clip)} s`, clip.description]
    .filter(Boolean)
    .join(" \u00b7 ");
}

function panel({ run, result, played }, reference) {
  const pinned = reference.qpos.map((qpos, frame) => [...played.ghostRoot[frame], ...qpos.slice(7)]);
  return {
    title: run.name,
    colour: run.colour,
    qpos: played.qpos,
    ghost: { pinned, path: reference.qpos }[$("ghost").value],
    failure: !result.success && { frame: result.step - 1, link: result.link },
  };
}

function drawClipFigures(shown) {
  const row = ({ run, result }) =>
    html(
      "tr",
      {},
      html("td", {}, swatch(run), run.name),
      html("td", { class: "text" }, outcomeCell(result)),
      DATA.clipFigures.map((figure, i) => html("td", {}, figureText(figure, result.figures[i]))),
    );
  const head = DATA.clipFigures.map(({ label }) => html("th", {}, label));
  $("clip-figures").replaceChildren(
    html("tr", {}, html("th", {}, "Run"), html("th", { class: "text" }, "Outcome"), head),
    ...shown.map(row),
  );
}

function drawPlausibility(shown, reference) {
  $("plausibility").hidden = !shown.length;
  if (!shown.length) return;
  const rows = [
    ...shown.map(({ run, played }) => ({ ...run, ...played.plausibility })),
    { name: "reference", colour: Replay.GHOST, ...reference.plausibility },
  ];
  const titles = [...new Set(rows.flatMap(({ metrics }) => Object.keys(metrics)))];
  const cell = ([score, worst] = ["missing"]) => html("td", {}, score, html("small", {}, worst));
  const [summary, table] = $("plausibility").children;
  summary.textContent = `Plausibility: ${rows.map((row) => `${row.name} ${row.mean}`).join(", ")}`;
  table.replaceChildren(
    html("tr", {}, ["", ...titles].map((title) => html("th", {}, title))),
    ...rows.map((row) =>
      html("tr", {}, html("td", {}, swatch(row), row.name), titles.map((t) => cell(row.metrics[t]))),
    ),
  );
}

function chooseFamily(family) {
  state.family = family;
  [...$("families").children].forEach((button, i) => {
    button.setAttribute("aria-pressed", DATA.families[i] === family);
  });
  for (const name of document.querySelectorAll(".family-name")) {
    name.textContent = family === DATA.families[0] ? "" : family.name;
  }
  drawOverview(family);
  drawList();
}

function chooseRuns() {
  $("outcome").replaceChildren(...outcomes().map(([label]) => new Option(label)));
  if (state.sort.column >= columns().length) state.sort = { column: 0, sign: 1 };
}

function start() {
  const redrawClip = () => drawClip(state.clip, replay.frame);
  for (const family of DATA.families) {
    $("families").append(html("button", { onclick: () => chooseFamily(family) }, family.name));
  }
  for (const [place, select] of [$("run-a"), $("run-b")].entries()) {
    select.append(...DATA.runs.map((run, number) => new Option(run.name, number)));
    if (place) select.append(new Option("nothing", ""));
    select.selectedIndex = place;
    select.parentNode.hidden = DATA.runs.length < 2;
    select.onchange = () => (chooseRuns(), drawList(), redrawClip());
  }
  $("ghost").onchange = redrawClip;
  $("search").oninput = $("outcome").onchange = $("with-replay").onchange = drawList;
  $("scroller").onscroll = ({ target: box }) => {
    if (box.scrollTop + 2 * box.clientHeight > box.scrollHeight) addRows();
  };
  state.clip = DATA.clips.find((clip) => clip.replay === 0) ?? DATA.clips[0];
  chooseRuns();
  chooseFamily(state.family);
  drawClip(state.clip);
  let width = document.body.clientWidth;
  new ResizeObserver(() => {
    if (width === document.body.clientWidth) return;
    width = document.body.clientWidth;
    drawOverview(state.family);
    redrawClip();
  }).observe(document.body);
}

start();
