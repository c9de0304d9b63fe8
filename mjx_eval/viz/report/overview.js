// The part above the clips.

/** `family` is one of DATA.families, whose first is all clips. */
function drawOverview(family) {
  const views = RUNS
    .map((run, number) => ({ run, ...family.views[number] }))
    .filter((view) => view.clips);
  for (const name of document.querySelectorAll(".family-name")) {
    name.textContent = family === ALL_CLIPS ? "" : family.name;
  }
  for (const part of document.querySelectorAll("[data-family]")) {
    part.hidden = DATA.families[part.dataset.family] !== family;
  }
  drawLeaderboard(views);
  drawFamilies(family === ALL_CLIPS ? DATA.families.slice(1) : [family]);
  const curves = views.map(({ run, survival }) => ({ colour: run.colour, corners: survival }));
  $("survival").replaceChildren(Charts.survival($("survival").clientWidth, curves));
  const causes = [...new Set(views.flatMap((view) => Object.keys(view.causes)))];
  drawRanking("causes", views, causes, (view, cause) => view.causes[cause] ?? 0, 0);
  const joint = (view, name) => view.joints?.[DATA.joints.indexOf(name)];
  drawRanking("joints", views, DATA.joints, joint, 3, Math.max(5, causes.length));
}

function drawLeaderboard(views) {
  const cell = (figure, [value, ...ends]) =>
    html(
      "td",
      {},
      html("span", { class: figure.headline ? "headline" : "" }, figureText(figure, value)),
      html("small", {}, ends.map((end) => figureText(figure, end)).join("\u2013")),
    );
  const head = ["Run", "Clips", ...DATA.figures.map(figureLabel)];
  $("leaderboard").replaceChildren(
    html("tr", {}, head.map((label) => html("th", {}, label))),
    ...[...views]
      .sort((a, b) => b.figures[0][0] - a.figures[0][0])
      .map(({ run, clips, figures }) =>
        html(
          "tr",
          {},
          html("td", { class: "headline name" }, swatch(run), run.name),
          html("td", {}, clips.toLocaleString("en")),
          DATA.figures.map((figure, i) => cell(figure, figures[i])),
        ),
      ),
  );
}

function drawFamilies(families) {
  const figures = DATA.figures.filter((figure) => figure.headline);
  const plots = figures.map(() => html("div"));
  $("by-family").replaceChildren(
    ...figures.map((figure, i) =>
      html("div", { class: "card" }, html("h2", {}, figureLabel(figure)), plots[i]),
    ),
  );
  figures.forEach((figure, i) => {
    const groups = families.map(({ name, views }) => ({
      label: name,
      bars: RUNS.map((run, number) => {
        const [value, low, high] = views[number]?.figures[i] ?? [];
        return { ...run, value, low, high, text: figureText(figure, value) };
      }),
    }));
    plots[i].append(Charts.bars(plots[i].clientWidth, groups, figure.scale === 100 ? 1 : null));
  });
}

/** Bars for the `most` labels with the largest values, and for each run's own largest. */
function drawRanking(id, views, labels, valueOf, decimals, most = Infinity) {
  const total = ({ bars }) => bars.reduce((sum, bar) => sum + (bar.value ?? 0), 0);
  const ranked = labels
    .map((label) => ({
      label,
      bars: views.map((view) => {
        const value = valueOf(view, label);
        return { ...view.run, value, text: figureText({ scale: 1, decimals }, value) };
      }),
    }))
    .filter(total)
    .sort((a, b) => total(b) - total(a));
  const worstOfEach = views.map((_, run) => {
    const worst = largest(ranked.map(({ bars }) => bars[run].value));
    return ranked.find(({ bars }) => bars[run].value === worst);
  });
  const groups = ranked.filter((group, place) => place < most || worstOfEach.includes(group));
  $(id).replaceChildren(groups.length ? Charts.bars($(id).clientWidth, groups) : "None recorded.");
}
