// Connects the controls to the view, and redraws what a change affects.
function change(changes) {
  const changed = Object.keys(changes).filter((key) => changes[key] !== view[key]);
  Object.assign(view, changes);
  // A notebook's frame has no address of its own.
  if (location.protocol !== "about:") history.replaceState(null, "", addressOf(view));
  draw(changed);
}

function draw(changed) {
  const any = (...keys) => keys.some((key) => changed.includes(key));
  drawControls();
  if (any("family")) drawOverview(view.family);
  if (any("family", "a", "b", "search", "outcome", "withReplay", "sort", "descending")) drawList();
  else markChosenRow();
  if (any("clip")) drawClip(view.clip);
  else if (any("a", "b", "ghost")) drawClip(view.clip, replay.frame);
}

function drawControls() {
  [...$("families").children].forEach((button, i) => {
    button.ariaPressed = DATA.families[i] === view.family;
  });
  $("run-a").value = view.a.number;
  $("run-b").value = view.b?.number ?? "";
  $("ghost").value = view.ghost;
  $("search").value = view.search;
  $("with-replay").checked = view.withReplay;
}

function chooseFamily(family) {
  change({ family, clip: inFamily(view.clip, family) ? view.clip : leadingClip(family) });
}

function connectControls() {
  for (const family of DATA.families) {
    $("families").append(html("button", { onclick: () => chooseFamily(family) }, family.name));
  }
  for (const side of ["a", "b"]) {
    const select = $(`run-${side}`);
    select.append(...RUNS.map((run) => new Option(run.shortName, run.number)));
    select.parentNode.hidden = RUNS.length < 2;
    select.onchange = () => change({ [side]: RUNS[select.value] });
  }
  $("run-b").append(new Option("nothing", ""));
  $("ghost").onchange = ({ target }) => change({ ghost: target.value });
  $("search").oninput = ({ target }) => change({ search: target.value });
  $("outcome").onchange = ({ target }) => change({ outcome: target.value });
  $("with-replay").onchange = ({ target }) => change({ withReplay: target.checked });
  $("scroller").onscroll = ({ target: box }) => {
    if (box.scrollTop + 2 * box.clientHeight > box.scrollHeight) addRows();
  };
  window.onhashchange = () => change(viewFrom(location.hash.slice(1)));
}

function redrawOnResize() {
  let width = document.body.clientWidth;
  new ResizeObserver(() => {
    if (width === document.body.clientWidth) return;
    width = document.body.clientWidth;
    drawOverview(view.family);
    drawClip(view.clip, replay.frame);
  }).observe(document.body);
}

connectControls();
draw(Object.keys(view));
redrawOnResize();
