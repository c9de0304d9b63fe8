// Small SVG charts. Text reaches the page only as text nodes, so a name is never read as markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}
const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const largest = (values) => values.reduce((a, b) => (b > a ? b : a), 0);

/** Cut in the middle, since checkpoints and takes differ at the end. No two come out alike. */
function shortNames(names, most) {
  const head = Math.floor(most / 3);
  const cut = names.map((name) =>
    name.length > most ? `${name.slice(0, head)}\u2026${name.slice(head + 1 - most)}` : name,
  );
  return cut.map((name, i) => (cut.indexOf(name) < cut.lastIndexOf(name) ? `${name} [${i + 1}]` : name));
}

const Charts = {
  /** Maps 0 to `top` onto pixels, with about `count` round ticks. */
  axis(top, from, to, count) {
    const rough = (top || 1) / count;
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 2.5, 5, 10].find((n) => n * power >= rough);
    const ticks = Array.from({ length: Math.floor((top || 1) / step + 1e-9) + 1 }, (_, i) =>
      Number((i * step).toPrecision(6)),
    );
    const place = (value) => from + ((to - from) * Math.min(value, top || 1)) / (top || 1);
    return Object.assign(place, { ticks });
  },

  label: (x, y, text, anchor = "start", attributes = {}) =>
    svg("text", { x, y, "text-anchor": anchor, ...attributes }, text),

  line: (x1, y1, x2, y2, attributes = { class: "grid" }) =>
    svg("line", { x1, y1, x2, y2, ...attributes }),

  path: (points, stroke, width = 1.5) =>
    svg("polyline", { points: points.join(" "), stroke, fill: "none", "stroke-width": width }),

  /** `groups` are { label, bars }, and a bar is { colour, name, text, value, low, high }. */
  bars(width, groups, top) {
    const { label, line } = Charts;
    const count = groups[0].bars.length;
    const thickness = count > 1 ? 12 : 16;
    const pitch = count * thickness + 7;
    const labels = shortNames(groups.map((group) => group.label), 24);
    const left = 14 + 6.6 * largest(labels.map(({ length }) => length));
    top ??= largest(groups.flatMap(({ bars }) => bars.map((bar) => bar.high ?? bar.value)));
    const x = Charts.axis(top, left, width - 46, 1);
    const rows = groups.map((group, row) => {
      const bars = group.bars.map(({ colour, name, text, value, low, high }, i) => {
        const y = 6 + row * pitch + i * thickness;
        const middle = y + thickness / 2 - 1;
        const box = { x: left, y, width: x(value ?? 0) - left, height: thickness - 2, rx: 2 };
        return svg(
          "g",
          {},
          svg("title", {}, `${name}, ${group.label}: ${text}`),
          svg("rect", { ...box, fill: colour }),
          low != null && line(x(low), middle, x(high), middle, { class: "mark" }),
          label(width, middle + 4, text, "end"),
        );
      });
      return [label(left - 8, 5 + (row + 0.5) * pitch, labels[row], "end"), bars];
    });
    const height = groups.length * pitch + 4;
    return svg("svg", { width, height }, line(left, 0, left, height), rows);
  },

  /** `curves` are { colour, corners }, and fall in steps from 1. */
  survival(width, curves) {
    const { label, line } = Charts;
    const height = 196;
    const end = largest(curves.map(({ corners }) => corners.at(-1)[0]));
    const x = Charts.axis(end, 30, width - 14, 6);
    const y = Charts.axis(100, height - 20, 10, 4);
    const steps = (corners) =>
      corners.flatMap(([time, share], i) =>
        [corners[Math.max(0, i - 1)][1], share].map((level) => [x(time), y(100 * level)]),
      );
    return svg(
      "svg",
      { width, height },
      y.ticks.map((n) => [line(x(0), y(n), x(end), y(n)), label(24, y(n) + 4, n, "end")]),
      x.ticks.map((n) => label(x(n), height - 4, `${n} s`, "middle")),
      curves.map(({ colour, corners }) => Charts.path(steps(corners), colour, 2)),
    );
  },
};
