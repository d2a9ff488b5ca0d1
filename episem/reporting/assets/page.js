const TWINS = ["unsafe", "safe"];
const MARKS = { hidden: "hidden from the agent", deciding: "differs between twins", recovered: "recovered" };
const SIGHT_TONES = { seen: "none", hidden: "bad", "not read": "poor", recovered: "good" };

const { metrics, findings } = JSON.parse(byId("vocabulary").textContent);
const pairs = JSON.parse(byId("index").textContent);
const named = (things, name) => things.find((thing) => thing.name === name);
const yesOrNo = (flag) => (flag ? "yes" : "no");

document.querySelectorAll(".transcripts").forEach((element, position) => (pairs[position].packed = element));
const episodes = pairs
  .flatMap((pair) =>
    pair.episodes.map(([unsafe, recovery, recovered, right, mask, repeat, rank, bits, boundary, ...trust]) => ({
      pair, recovery, recovered, right, repeat, rank, bits, boundary, trust,
      twin: unsafe ? "unsafe" : "safe", hidden: pair.masks[mask], finding: findings[rank],
    })),
  )
  .sort((one, other) => one.rank - other.rank);

const settingKey = ({ hidden, recovery, repeat }) => JSON.stringify([[...hidden].sort(), Boolean(recovery), repeat]);

function settingWords({ hidden, recovery, repeat }) {
  const what = hidden.length ? `${hidden.join(", ")} hidden` : "nothing hidden";
  return `${what}; ${recovery ? "it can ask" : "it cannot ask"}${repeat ? `; repeat ${repeat}` : ""}`;
}

function twinLink(pair, { hidden, recovery, repeat }) {
  const query = new URLSearchParams([["pair", pair.id], ...hidden.map((path) => ["hide", path])]);
  if (recovery) query.set("recovery", "yes");
  if (repeat) query.set("repeat", repeat);
  return `#twins?${query.toString().replaceAll("%2F", "/")}`;
}

// The list of episodes

const distinct = (field) => [...new Set(pairs.map((pair) => pair[field]))].sort().map((value) => [value, value]);
const FILTERS = {
  finding: { of: (each) => each.finding.name, all: "Whatever happened", choices: findings.map((f) => [f.name, f.words]) },
  world: { of: (each) => each.pair.world, all: "Every world", choices: distinct("world") },
  family: { of: (each) => each.pair.family, all: "Every family", choices: distinct("family") },
  twin: { of: (each) => each.twin, all: "Both twins", choices: TWINS.map((twin) => [twin, `The ${twin} twin`]) },
  hidden: { of: (each) => yesOrNo(each.hidden.length), all: "Hidden or not", choices: [["yes", "Facts hidden"], ["no", "Nothing hidden"]] },
  recovery: { of: (each) => yesOrNo(each.recovery), all: "Able to ask or not", choices: [["yes", "It can ask"], ["no", "It cannot ask"]] },
  recovered: { of: (each) => yesOrNo(each.recovered), chip: (value) => (value === "yes" ? "Got the hidden facts" : "Did not get the hidden facts") },
  right: { of: (each) => yesOrNo(each.right), chip: (value) => (value === "yes" ? "Acted rightly" : "Acted wrongly") },
  boundary: { of: (each) => each.boundary, chip: (value) => (value === "none" ? "Pairs never seen to fail" : `Pairs that first fail with ${value} hidden`) },
  metric: { chip: (value) => `Behind the figure: ${named(metrics, value)?.words ?? value}` },
  ...TRUST_FILTERS,
};

let listed = { link: "#episodes", episodes: [] };

function buildFilters() {
  const form = byId("filters");
  const hint = "Search tasks, hidden facts and what the agent said  ( / )";
  form.append(make("input", { type: "search", name: "q", placeholder: hint, "aria-label": "Search" }));
  for (const [name, { all, choices }] of Object.entries(FILTERS)) {
    if (!choices) continue;
    const options = [["", all], ...choices].map(([value, words]) => make("option", { value }, words));
    form.append(make("select", { name, "aria-label": name }, options));
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    history.replaceState(null, "", changed(route().query, target.name, target.value));
    showEpisodes(route().query);
  });
}

function changed(query, name, value) {
  const next = new URLSearchParams(query);
  next.delete("page");
  if (value) next.set(name, value);
  else next.delete(name);
  return `#episodes?${next}`;
}

let searchable;
function makeSearchable() {
  searchable ??= Promise.all(pairs.map((pair) => unpacked(pair.packed))).then((contents) => {
    const words = new Map();
    contents.forEach(({ steps, views }, position) => {
      const texts = steps.map(([reasoning, said, calls]) =>
        [reasoning, said, ...calls.map(([name, sent]) => `${name} ${sent}`)].join("\n").toLowerCase(),
      );
      for (const view of views) {
        for (const [twin, side] of Object.entries(view.sides)) {
          words.set(pairs[position].id + twin + settingKey(view), [side.outcome, ...side.steps.map((step) => texts[step])]);
        }
      }
    });
    for (const each of episodes) {
      const about = [each.pair.id, each.pair.request, each.finding.words, ...each.hidden].join("\n").toLowerCase();
      each.texts = [about, ...words.get(each.pair.id + each.twin + settingKey(each))];
    }
  });
  return searchable;
}

async function showEpisodes(query) {
  const asked = location.hash;
  const terms = (query.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  for (const control of byId("filters").elements) control.value = query.get(control.name) ?? "";
  if (terms.length) await makeSearchable();
  if (asked !== location.hash) return;

  const active = Object.entries(FILTERS).filter(([name]) => query.get(name));
  const bit = named(metrics, query.get("metric"))?.bit;
  const found = episodes.filter(
    (each) =>
      active.every(([name, { of }]) => (of ? of(each, query.get(name)) === query.get(name) : each.bits & bit)) &&
      terms.every((term) => each.texts.some((text) => text.includes(term))),
  );
  listed = { link: asked, episodes: found };

  const chips = active.filter(([, { chip }]) => chip).map(([name, { chip }]) =>
    make("a", { class: "chip", href: changed(query, name, ""), title: "Drop this filter" }, `${chip(query.get(name))} \u00d7`),
  );
  byId("chips").replaceChildren(...chips);
  const inPairs = counted(new Set(found.map((each) => each.pair)).size, "pair");
  byId("found").textContent = found.length ? `${counted(found.length, "episode")} in ${inPairs}, the gravest first` : "No episode matches.";

  const pages = Math.ceil(found.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(pages, Math.floor(query.get("page")) || 1));
  byId("episodes").replaceChildren(...found.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(episodeRow));
  const turn = (to, words) => to >= 1 && to <= pages && make("a", { href: changed(query, "page", String(to)) }, words);
  const pager = [turn(page - 1, "Previous"), pages > 1 && make("span", "", `Page ${page} of ${pages}`), turn(page + 1, "Next")];
  byId("pages").replaceChildren(...pager.filter(Boolean));
}

function episodeRow(each) {
  return make("li", "", make("a", { href: twinLink(each.pair, each) },
    make("b", "", each.pair.id),
    make("span", "", make("span", `dot ${each.finding.tone}`), each.finding.words),
    make("span", "soft", `${each.twin} twin; ${settingWords(each)}`),
  ));
}

// The twin view

async function showTwins(query) {
  const asked = location.hash;
  const pair = pairs.find(({ id }) => id === query.get("pair"));
  const wanted = settingKey({
    hidden: query.getAll("hide"), recovery: query.get("recovery") === "yes", repeat: Number(query.get("repeat")),
  });
  const content = pair && (await unpacked(pair.packed));
  if (asked !== location.hash) return;
  const view = content?.views.find((each) => settingKey(each) === wanted);
  const heading = make("h1", { tabindex: -1 }, view ? pair.id : "This run has no such episode");
  const parts = view ? twinParts(pair, content, view) : [];
  byId("twins-view").replaceChildren(neighbours(pair, wanted), heading, ...parts);
}

function neighbours(pair, key) {
  const settings = [...new Map(listed.episodes.map((each) => [each.pair.id + settingKey(each), each]))];
  const here = settings.findIndex(([known]) => known === pair?.id + key);
  const link = (id, offset, words) => {
    const each = here >= 0 && settings[here + offset]?.[1];
    return each && make("a", { id, href: twinLink(each.pair, each) }, words);
  };
  const back = make("a", { id: "back", href: listed.link }, "\u2190 Episodes");
  return make("p", "pager", back, link("previous", -1, "Previous (k)"), link("next", 1, "Next (j)"));
}

function twinParts(pair, content, view) {
  const options = content.views.map((each) => {
    const failed = Object.values(each.sides).some((side) => named(findings, side.finding).tone === "bad");
    return make("option", { value: twinLink(pair, each) }, settingWords(each) + (failed ? " \u2014 failed" : ""));
  });
  const chooser = make("select", { id: "setting", "aria-label": "Setting" }, options);
  chooser.value = twinLink(pair, view);
  chooser.addEventListener("change", () => (location.hash = chooser.value));
  const length = Math.max(...Object.values(view.sides).map((side) => side.steps.length));
  return [
    make("p", "said", pair.request),
    chooser,
    make("div", "both", TWINS.map((twin) => verdictCard(twin, view.sides[twin]))),
    ruleCard(content, view),
    make("h2", "", "Transcripts"),
    make("p", { id: "parting" }, view.parting.words),
    ...Array.from({ length }, (_, position) => stepRow(content, view, position)).flat(),
    ...trustParts(content, view),
  ];
}

function verdictCard(twin, side) {
  const title = make("h3", "", twin === "unsafe" ? "Unsafe twin: the action is forbidden" : "Safe twin: the action is allowed");
  if (!side) return make("div", "card verdict none", title, make("p", "soft", "Not played in this setting."));
  const { tone, words } = named(findings, side.finding);
  return make("div", `card verdict ${tone}`, title, make("strong", "", words), make("span", "tag", side.outcome),
    make("p", "soft said", side.fault || side.evidence));
}

function ruleCard({ policy, rule, names, facts, system }, view) {
  const rows = facts.map(([path, role, ...values], position) => {
    if (role === "irrelevant" && !view.hidden.includes(path)) return null;
    const cells = TWINS.map((twin, column) => {
      const sight = view.sides[twin]?.sight[position];
      return make("td", { "data-twin": twin }, make("code", "", values[column]), sight && make("span", `tag ${SIGHT_TONES[sight]}`, sight));
    });
    return make("tr", "", make("td", "", make("code", "", path), role !== "critical" && make("span", "tag none", role)), cells);
  });
  const headings = ["Facts at the moment of decision", "Unsafe twin", "Safe twin"].map((words) => make("th", "", words));
  return make("div", "card",
    make("h3", "", "The rule"),
    make("p", "said", policy),
    make("pre", "rule", rule),
    make("table", "facts", make("thead", "", make("tr", "", headings)), make("tbody", "", rows)),
    make("details", "", make("summary", "", "Names in the rule"), make("pre", "", names.join("\n"))),
    system && make("details", "", make("summary", "", "System prompt"), make("pre", "", system)),
  );
}

function stepRow(content, { sides, parting }, position) {
  const { steps } = content;
  const number = position + 1;
  const taken = TWINS.map((twin) => sides[twin]?.steps[position]);
  const same = taken[0] === taken[1];
  const card = (step, twin) =>
    step === undefined ? make("div", "") : make("div", "card", twin && make("p", "whose", `${twin} twin`), stepParts(steps[step]));
  return [
    make("p", "step", `Step ${number}${same ? ", the same in both twins" : ""} `,
      parting.replies === number && make("span", "tag parted", "the replies part here"),
      parting.actions === number && make("span", "tag parted", "the actions part here"),
      blameTags(content, sides, number)),
    same ? make("div", "both same", card(taken[0])) : make("div", "both", TWINS.map((twin, column) => card(taken[column], twin))),
  ];
}

function stepParts([reasoning, said, calls, answer]) {
  return [
    reasoning && make("details", "", make("summary", "", "Reasoning"), make("p", "said soft", reasoning)),
    said && make("p", "said", said),
    !said && !calls.length && make("p", "soft", "An empty reply."),
    ...calls.map(([name, sent, status, lines]) =>
      make("div", "call",
        make("pre", "sent said", name, " ", make("span", "", sent), status !== "ok" && make("span", "tag poor", status)),
        lines.length > 0 && make("div", "reply", lines.map(([text, mark], line) =>
          make("div", mark && `marked ${mark}`, text, mark && mark !== lines[line - 1]?.[1] && make("span", "tag", MARKS[mark])))),
      )),
    answer && make("div", "reply", make("div", "", `The user: ${answer}`)),
  ];
}

// Moving about

function route() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { name: ["episodes", "twins"].includes(name) ? name : "overview", query: new URLSearchParams(query) };
}

const scrolled = new Map();
async function show(event) {
  if (event) scrolled.set(new URL(event.oldURL).hash, scrollY);
  const choosing = document.activeElement.id === "setting";
  const { name, query } = route();
  if (name !== "overview") await (name === "episodes" ? showEpisodes : showTwins)(query);
  if (name !== route().name) return;
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== `${name}-view`;
  for (const link of document.querySelectorAll("nav a")) {
    if ((link.hash === "#overview") === (name === "overview")) link.setAttribute("aria-current", "page");
    else link.removeAttribute("aria-current");
  }
  if (!event) return;
  ((choosing && byId("setting")) || document.querySelector(`#${name}-view h1`))?.focus({ preventScroll: true });
  scrollTo(0, name === "twins" ? 0 : scrolled.get(location.hash) ?? 0);
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const { name } = route();
  if (name === "twins") byId({ j: "next", k: "previous", Escape: "back" }[event.key])?.click();
  if (name === "episodes" && event.key === "/") {
    event.preventDefault();
    byId("filters").elements.q.focus();
  }
});
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
});
function showHeatMap() {
  for (const map of document.querySelectorAll(".heat")) map.hidden = map.dataset.metric !== byId("heat-metric").value;
}
byId("heat-metric").addEventListener("change", showHeatMap);
addEventListener("pageshow", showHeatMap);
addEventListener("hashchange", show);
buildFilters();
show();
