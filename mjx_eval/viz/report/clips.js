// The table of clips.
const ROWS_AT_ONCE = 100; // more are added on scrolling, which keeps thousands quick to sort
const tbody = $("clips").tBodies[0];
let listed = [];

/** Each has an `id` for the address, a heading, a `key` to sort by, and a cell's contents. */
function columns() {
  const ofRun = (run) => {
    const result = (clip) => clip.results[run.number];
    const tracked = (clip) => result(clip) && result(clip).step / (clip.frames || 1);
    const bar = (clip) => `linear-gradient(90deg, ${run.colour} ${100 * tracked(clip)}%, var(--edge) 0)`;
    const outcome = {
      id: `${run.side}-tracked`,
      heading: [swatch(run), run.shortName],
      kind: "text",
      key: tracked,
      cell: (clip) => result(clip) && [
        html("span", { class: "tracked", style: `background:${bar(clip)}` }),
        outcomeCell(result(clip)),
      ],
    };
    const figures = DATA.clipFigures.map((figure, i) => ({
      id: `${run.side}-${figure.key}`,
      heading: figure.label,
      key: (clip) => result(clip)?.figures[i],
      cell: (clip) => figureText(figure, result(clip)?.figures[i]),
    }));
    return [outcome, ...figures.filter((_, i) => DATA.clipFigures[i].headline)];
  };
  const names = (id, heading, key) => ({ id, heading, kind: "text name", key, cell: key });
  const inFolder = ({ name, family }) => name.slice(name.startsWith(`${family}/`) * (family.length + 1));
  const playMark = (clip) => "replay" in clip && "\u25b6";
  return [
    { id: "replay", heading: "Replay", key: (clip) => clip.replay, cell: playMark },
    names("clip", "Clip", inFolder),
    names("family", "Family", (clip) => clip.family),
    { id: "seconds", heading: "Seconds", key: (clip) => clip.frames, cell: duration },
    ...shownRuns().flatMap(ofRun),
  ];
}

/** The choices of the outcome filter. An `id` names a side, so it outlasts a change of run. */
function outcomes() {
  const runs = shownRuns();
  const ended = (word, success) => (run) => ({
    id: `${run.side}-${word}`,
    label: `${run.shortName} ${word}`,
    test: (clip) => clip.results[run.number]?.success === success,
  });
  const [failed, passed] = [ended("failed", false), ended("passed", true)];
  const only = ([winner, loser]) => ({
    id: `only-${winner.side}`,
    label: `only ${winner.shortName} passed`,
    test: (clip) => passed(winner).test(clip) && failed(loser).test(clip),
  });
  return [
    { id: "any", label: "any outcome", test: () => true },
    ...runs.map(failed),
    ...runs.map(passed),
    ...(runs.length > 1 ? [runs, runs.toReversed()].map(only) : []),
  ];
}

/** All the words must be true of one run, or two causes of failure would make up a third. */
function hasWords(clip, words, runs) {
  return runs.some((run) => {
    const parts = [clip.name, clip.family, clip.description, clip.results[run.number]?.outcome];
    const text = parts.join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

function sortedBy(column, clips) {
  const alphabet = new Intl.Collator("en", { numeric: true });
  const order = ({ key: a }, { key: b }) => {
    if (a == null || b == null) return (a == null) - (b == null);
    return (view.descending ? -1 : 1) * (typeof a === "string" ? alphabet.compare(a, b) : a - b);
  };
  return clips
    .map((clip) => ({ clip, key: column.key(clip) }))
    .sort(order)
    .map(({ clip }) => clip);
}

function drawList() {
  const [all, choices, runs] = [columns(), outcomes(), shownRuns()];
  const sortColumn = all.find(({ id }) => id === view.sort) ?? all[0];
  const outcome = choices.find(({ id }) => id === view.outcome) ?? choices[0];
  const words = view.search.toLowerCase().match(/\S+/g);
  const wanted = DATA.clips
    .filter((clip) => inFamily(clip, view.family))
    .filter((clip) => "replay" in clip || !view.withReplay)
    .filter(outcome.test)
    .filter((clip) => !words || hasWords(clip, words, runs));
  listed = sortedBy(sortColumn, wanted);
  $("outcome").replaceChildren(...choices.map(({ id, label }) => new Option(label, id)));
  $("outcome").value = outcome.id;
  const counts = [listed, DATA.clips].map(({ length }) => length.toLocaleString("en"));
  $("count").textContent = counts.join(" of ");
  const headings = all.map((column, place) => headingCell(column, place, column === sortColumn));
  $("clips").tHead.replaceChildren(html("tr", {}, headings));
  tbody.replaceChildren();
  $("scroller").scrollTop = 0;
  addRows();
}

function headingCell({ id, heading, kind = "" }, place, sorted) {
  const onclick = () => {
    change({ sort: id, descending: sorted && !view.descending });
    $("clips").tHead.querySelectorAll("button")[place].focus();
  };
  const direction = view.descending ? "descending" : "ascending";
  const attributes = { class: kind, "aria-sort": sorted ? direction : "none" };
  return html("th", attributes, html("button", { onclick }, heading));
}

function addRows() {
  const all = columns();
  for (const clip of listed.slice(tbody.rows.length, tbody.rows.length + ROWS_AT_ONCE)) {
    const cells = all.map(({ kind = "", cell }) => html("td", { class: kind }, cell(clip)));
    const title = `${clip.name}\n${clip.description}`.trim();
    const onclick = () => {
      change({ clip });
      scrollToClip();
    };
    tbody.append(html("tr", { title, onclick, onkeydown: onRowKey }, cells));
  }
  markChosenRow();
}

function onRowKey(event) {
  const row = event.currentTarget;
  const next = { ArrowDown: row.nextSibling, ArrowUp: row.previousSibling }[event.key];
  if (next) {
    event.preventDefault();
    change({ clip: listed[next.sectionRowIndex] });
    next.focus();
  } else if (event.key === "Enter") {
    event.preventDefault();
    row.click();
    replay.focus();
  }
}

/** The rows are one stop for Tab, so passing through the table chooses nothing. */
function markChosenRow() {
  const rows = [...tbody.rows];
  const chosen = rows[listed.indexOf(view.clip)];
  for (const row of rows) {
    row.ariaCurrent = row === chosen;
    row.tabIndex = row === (chosen ?? rows[0]) ? 0 : -1;
  }
}
