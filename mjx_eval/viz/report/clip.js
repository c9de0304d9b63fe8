// The chosen clip: its replay, timelines and figures.
const replay = new Replay($("replay"));
let latestDrawing;

async function unpackAll(arrays) {
  if (!arrays) return undefined;
  const each = async ([name, packed]) => [name, await Replay.unpack(packed)];
  return Object.fromEntries(await Promise.all(Object.entries(arrays).map(each)));
}

/** Without `frame`, it opens at the earliest failure. */
async function drawClip(clip, frame) {
  const drawing = (latestDrawing = Symbol());
  const stored = JSON.parse($(`replay-${clip.replay}`)?.textContent ?? '{"runs": {}}');
  const reference = await unpackAll(stored.reference);
  const shown = [];
  for (const run of shownRuns()) {
    const [result, arrays] = [clip.results[run.number], stored.runs[run.number]];
    if (result) shown.push({ run, result, played: await unpackAll(arrays) });
  }
  if (drawing !== latestDrawing) return;
  const panels = shown.filter(({ played }) => played).map((each) => panel(each, reference));
  $("replay").hidden = !panels.length;
  $("legend").hidden = !panels.length;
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
    ghost: { pinned, path: reference.qpos }[view.ghost],
    failure: !result.success && { frame: result.step - 1, link: result.link },
  };
}

function drawClipFigures(shown) {
  const row = ({ run, result }) =>
    html(
      "tr",
      {},
      html("td", { class: "name" }, swatch(run), run.name),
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
      html(
        "tr",
        {},
        html("td", { class: "name" }, swatch(row), row.name),
        titles.map((title) => cell(row.metrics[title])),
      ),
    ),
  );
}

/** The robots are at the card's top, which "nearest" would leave off a small screen. */
function scrollToClip() {
  const block = $("clip").offsetHeight > innerHeight ? "start" : "nearest";
  $("clip").scrollIntoView({ block, behavior: "smooth" });
}
