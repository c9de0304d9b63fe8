// What the reader has chosen. The address holds it, so Back and links bring the same view.
const ALL_CLIPS = DATA.families[0];
const inFamily = (clip, family) => family === ALL_CLIPS || clip.family === family.name;
const namesakes = (name) => DATA.clips.filter((clip) => clip.name === name);

/** The family's first replay, which is a named clip or its worst. */
function leadingClip(family) {
  const clips = DATA.clips.filter((clip) => inFamily(clip, family));
  const played = clips.filter((clip) => "replay" in clip).sort((a, b) => a.replay - b.replay);
  return played[0] ?? clips[0] ?? DATA.clips[0];
}

/** Whatever is missing, or names nothing in this report, takes its default. */
function viewFrom(address) {
  const given = Object.fromEntries(new URLSearchParams(address));
  const family = DATA.families.slice(1).find(({ name }) => name === given.family) ?? ALL_CLIPS;
  const clip = namesakes(given.clip)[Number(given.namesake ?? 0)];
  const run = (name) => RUNS.find((each) => each.name === name);
  return {
    family,
    clip: clip && inFamily(clip, family) ? clip : leadingClip(family),
    a: run(given.a) ?? RUNS[0],
    b: given.b === "" ? undefined : (run(given.b) ?? RUNS[1]),
    ghost: ["path", "none"].includes(given.ghost) ? given.ghost : "pinned",
    search: given.search ?? "",
    outcome: given.outcome ?? "any",
    withReplay: given.withReplay === "true",
    sort: given.sort ?? "replay",
    descending: given.descending === "true",
  };
}

function addressOf(view) {
  const words = ({ family, clip, a, b, ...plain }) => ({
    family: family === ALL_CLIPS ? "" : family.name,
    clip: clip.name,
    namesake: namesakes(clip.name).indexOf(clip),
    a: a.name,
    b: b?.name ?? "",
    ...plain,
  });
  const usual = words(viewFrom(""));
  const chosen = Object.entries(words(view)).filter(([key, value]) => value !== usual[key]);
  return `#${new URLSearchParams(chosen)}`;
}

const view = viewFrom(location.hash.slice(1));

/** One or two runs, each with its `side`. */
const shownRuns = () =>
  (view.b && view.b !== view.a ? ["a", "b"] : ["a"]).map((side) => ({ side, ...view[side] }));
