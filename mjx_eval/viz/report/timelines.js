/**
 * A clip's plots over one time axis, with a cursor that follows the replay and can move it.
 *
 * `shown` has { run, result, played } for each run. `played` and `reference` hold unpacked arrays,
 * and are missing for a clip without a replay, which still has its scores.
 */
function drawTimelines(width, frames, shown, reference, seek) {
  const { label, line } = Charts;
  const [left, right] = [38, width - 10];
  const seconds = Charts.axis(frames / REPLAY_ROBOT.fps, left, right, 8);
  const x = (count) => seconds(count / REPLAY_ROBOT.fps);
  const [parts, readouts] = [[], []];
  let bottom = 0;

  /** `series` are { colour, values }, with a value for each frame. */
  function plot(title, series, { top, limit, decimals }) {
    if (!series.length) return;
    top ??= largest(series.flatMap(({ values }) => values));
    const y = Charts.axis(top, bottom + 66, bottom + 20, 2.5);
    parts.push(label(left, bottom + 13, title, "start", { class: "strong" }));
    parts.push(y.ticks.map((n) => [line(left, y(n), right, y(n)), label(32, y(n) + 4, n, "end")]));
    if (limit) parts.push(line(left, y(limit), right, y(limit), dashed(Replay.FAILED)));
    series.forEach(({ colour, values }, i) => {
      parts.push(Charts.path(values.map((value, frame) => [x(frame + 1), y(value)]), colour));
      const style = { fill: colour, "font-weight": 600, "data-plot": title };
      const text = label(right - 48 * (series.length - 1 - i), bottom + 13, "", "end", style);
      parts.push(text);
      readouts.push((frame) => (text.textContent = values[frame]?.toFixed(decimals) ?? "-"));
    });
    bottom += 72;
  }

  function contacts(sources) {
    parts.push(label(left, bottom + 13, "Feet on the floor", "start", { class: "strong" }));
    bottom += 19;
    ["left", "right"].forEach((side, foot) => {
      parts.push(label(32, bottom + 3 * sources.length + 3, side, "end"));
      for (const { colour, contact } of sources) {
        const touching = contact.map((feet, frame) =>
          feet[foot] > 0.5 ? `M${x(frame)} ${bottom + 2}H${x(frame + 1)}` : "",
        );
        parts.push(svg("path", { d: touching.join(""), stroke: colour, "stroke-width": 5 }));
        bottom += 6;
      }
      bottom += 5;
    });
  }

  const dashed = (stroke) => ({ stroke, "stroke-dasharray": "4 3" });
  const played = shown.filter((each) => each.played);
  const column = (name) =>
    played.map(({ run, played }) => ({ colour: run.colour, values: played[name].flat() }));
  const scored = shown.filter(({ result }) => result.logits.length);
  const scores = scored.map(({ run, result }) => ({
    colour: run.colour,
    values: result.logits
      .flatMap((logit) => Array(run.window).fill(logit == null ? [] : 100 / (1 + Math.exp(-logit))))
      .flat()
      .slice(0, frames),
  }));
  const scorers = [...new Set(scored.map(({ run }) => run.scoreLabel))].join(", ");

  plot("Error / failure limit", column("nearness"), { top: 2, limit: 1, decimals: 2 });
  plot("Joint error, rad", column("joints"), { decimals: 3 });
  plot("Drift from the path, m", column("drift"), { decimals: 2 });
  plot(`${scorers} of each window`, scores, { top: 100, decimals: 1 });
  if (played.length) {
    const robots = played.map(({ run, played }) => ({ ...played, colour: run.colour }));
    contacts([{ ...reference, colour: Replay.GHOST }, ...robots]);
  }
  if (!bottom) return { element: "", moveTo() {} };

  const failures = shown.filter(({ result }) => !result.success);
  const cursor = line(0, 0, 0, bottom, { class: "mark" });
  const element = svg(
    "svg",
    { width, height: bottom + 16 },
    cursor,
    failures.map(({ run, result: { step } }) => line(x(step), 18, x(step), bottom, dashed(run.colour))),
    seconds.ticks.map((n) => label(seconds(n), bottom + 12, `${n} s`, "middle")),
    parts,
  );
  element.onpointerdown = element.onpointermove = (event) => {
    const across = (event.clientX - element.getBoundingClientRect().left - left) / (right - left);
    if (event.buttons === 1) seek(Math.max(0, Math.min(frames - 1, Math.round(across * frames - 1))));
  };
  function moveTo(frame) {
    cursor.setAttribute("transform", `translate(${x(frame + 1)})`);
    readouts.forEach((show) => show(frame));
  }
  return { element, moveTo };
}
