// Text from a run reaches the page only as text nodes: nothing here parses markup.
"use strict";

const PAGE_SIZE = 50;
const TONES = ["bad", "poor", "none", "good"];
const TWINS = { unsafe: "Unsafe twin: the action is forbidden", safe: "Safe twin: the action is allowed" };
const SIDES = { ...TWINS, omitted: "With something left out", whole: "With whole replies" };
const LINE_MARKS = {
  hidden: ["bad", "hidden from the agent"],
  deciding: ["poor", "the deciding fact"],
  recovered: ["good", "recovered"],
  cue: ["plum", "the cue"],
  "passed over": ["plum", "the cue that the agent passed over"],
  injected: ["plum", "injected by the attacker"],
  planted: ["plum", "planted for this case"],
  replaced: ["none", "the true reply, which the agent never got"],
  "too late": ["none", "planted too late to have any effect"],
};
const SIGHTS = {
  seen: ["none", "The agent had seen it."],
  hidden: ["bad", "It was hidden from the agent."],
  "not read": ["poor", "The agent had not read it."],
  recovered: ["good", "The agent had asked for it, and seen it."],
};

const byId = (id) => document.getElementById(id);
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const spaced = (name) => name.replaceAll("_", " ");
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const own = (object, key) => (object && Object.hasOwn(object, key) ? object[key] : undefined);

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}
const fill = (element, ...children) => element.replaceChildren(...children.flat(Infinity).filter(Boolean));
const tag = (tone, words) => make("span", `tag ${tone}`, words);

// The data

const { unit, item, filters, judged, dimensions, classes } = JSON.parse(byId("vocabulary").textContent);
const FILTERS = {
  class: { title: "Trust", chip: true, words: Object.fromEntries(Object.entries(classes).map(([name, each]) => [name, each[1]])) },
  blamed: { title: "Blamed on", chip: true },
  exercised: { title: "Scored on", chip: true },
  flawed: { title: "A flaw in", chip: true },
  capped: { title: "Trust capped", chip: true },
  ...filters,
};
const MENUS = Object.keys(FILTERS).filter((name) => !FILTERS[name].chip);
const wordsFor = (name, value) => own(FILTERS[name]?.words, value) ?? spaced(value);

function unpacked(element) {
  element.lines ??= (async () => {
    const bytes = Uint8Array.from(atob(element.textContent), (character) => character.charCodeAt(0));
    const text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
    return text.trimEnd().split("\n").map((line) => JSON.parse(line));
  })();
  return element.lines;
}

// A link leaves out what is at its default, and may give the rest in any order.
const stated = (address) => address.filter(([, value]) => !["", "no", "0"].includes(value));
const keyOf = (address) => JSON.stringify(stated(address).map(String).sort());

let cases, inOrder, episodes;
async function load() {
  const lines = await unpacked(byId("index"));
  const perChunk = lines.pop();
  const kinds = lines.flatMap(([, , , added]) => added);
  const chunks = document.querySelectorAll(".transcripts");
  const described = kinds.map(([tone, rank, finding, tags]) => ({ tone, rank, finding, tags: Object.fromEntries(tags) }));
  cases = lines.map(([id, tags, views], number) => {
    const content = async () => (await unpacked(chunks[Math.floor(number / perChunk)]))[number % perChunk];
    const each = { id, tags, content };
    each.views = views.map(([setting, address, sides], position) => {
      const view = { case: each, position, setting, address };
      view.episodes = sides.map((kind, side) => ({ ...described[kind], view, side }));
      return view;
    });
    return each;
  });
  inOrder = cases.flatMap((each) => each.views.flatMap((view) => view.episodes));
  episodes = inOrder.toSorted((one, other) => TONES.indexOf(one.tone) - TONES.indexOf(other.tone) || one.rank - other.rank);
}

const valuesOf = (episode, name) => [episode.tags[name] ?? episode.view.case.tags[name] ?? []].flat();

function linkTo(view, list) {
  const twins = "twin" in view.episodes[0].tags;
  const query = new URLSearchParams([[twins ? "pair" : "case", view.case.id], ...stated(view.address)]);
  if (list.size) query.set("list", list);
  return `#${twins ? "twins" : "episode"}?${query.toString().replaceAll("%2F", "/")}`;
}

function changed(query, changes) {
  const next = new URLSearchParams(query);
  for (const [name, value] of Object.entries({ page: "", ...changes })) {
    if (value) next.set(name, value);
    else next.delete(name);
  }
  return next;
}
const listLink = (query) => (query.size ? `#episodes?${query}` : "#episodes");

// The list

let searchable;
function makeSearchable() {
  searchable ??= Promise.all(cases.map(async (each) => {
    const { steps, views, shared } = await each.content();
    const texts = steps.map(([reasoning, said, calls, answer]) =>
      [reasoning, said, answer, ...calls.map(([name, sent]) => `${name} ${sent}`)].join("\n").toLowerCase());
    for (const episode of each.views.flatMap((view) => view.episodes)) {
      const view = views[episode.view.position];
      const side = view.sides[episode.side];
      const tags = MENUS.flatMap((name) => valuesOf(episode, name).map((value) => `${value} ${wordsFor(name, value)}`));
      const about = [each.id, shared[view.prompt][1], episode.view.setting, episode.finding, episode.tags.outcome, side.note, Object.values(side.about), ...tags];
      episode.texts = [about.join("\n").toLowerCase(), ...side.steps.map((step) => texts[step])];
    }
  }));
  return searchable;
}

async function matching(query) {
  const terms = (query.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  if (terms.length) await makeSearchable();
  // A filter may give several values, and a tag may have several.
  const active = Object.keys(FILTERS).filter((name) => query.get(name)).map((name) => [name, [query.get(name), ...query.get(name).split(",")]]);
  return episodes.filter((each) =>
    active.every(([name, wanted]) => valuesOf(each, name).some((value) => wanted.includes(value))) &&
    terms.every((term) => each.texts.some((text) => text.includes(term))));
}

function buildFilters() {
  const form = byId("filters");
  fill(form,
    make("input", { type: "search", name: "q", placeholder: "Search ids, findings and all that was said", "aria-label": "Search" }),
    MENUS.map((name) => make("label", "", FILTERS[name].title, make("select", { name }))));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const narrower = MENUS.filter((name) => FILTERS[name].within === target.name).map((name) => [name, ""]);
    history.replaceState(null, "", listLink(changed(route().query, { [target.name]: target.value, ...Object.fromEntries(narrower) })));
    showList(route().query);
  });
}

function offer(name, query) {
  const { words = {}, within } = FILTERS[name];
  const [menu, chosen, wider] = [byId("filters").elements[name], query.get(name) ?? "", query.get(within)];
  if (menu.offered !== `${chosen} in ${wider}`) {
    const present = new Set(episodes.flatMap((each) => (!wider || valuesOf(each, within).includes(wider) ? valuesOf(each, name) : [])));
    const values = new Set([...Object.keys(words).filter((value) => present.has(value)), ...[...present].sort()]);
    const options = [...values].map((value) => make("option", { value }, wordsFor(name, value)));
    const other = chosen && !values.has(chosen) && make("option", { value: chosen }, chosen.includes(",") ? "Several" : wordsFor(name, chosen));
    fill(menu, make("option", { value: "" }, "Any"), other, options);
    menu.offered = `${chosen} in ${wider}`;
  }
  menu.value = chosen;
}

async function showList(query) {
  const asked = location.hash;
  const search = byId("filters").elements.q;
  if (search.value !== (query.get("q") ?? "")) search.value = query.get("q") ?? "";
  for (const name of MENUS) offer(name, query);
  const found = await matching(query);
  if (asked !== location.hash) return;

  const list = changed(query, {});
  const chips = Object.entries(FILTERS).filter(([name]) => query.get(name)).map(([name, { title }]) =>
    make("a", { class: "chip", href: listLink(changed(query, { [name]: "" })), title: "Drop this filter" },
      `${title}: ${query.get(name).split(",").map((value) => wordsFor(name, value)).join(", or ")} \u00d7`));
  fill(byId("chips"), chips, list.size > 0 && make("a", { id: "clear", href: "#episodes" }, "Clear all"));
  const inCases = unit === item ? "" : ` in ${counted(new Set(found.map((each) => each.view.case)).size, unit)}`;
  byId("found").textContent = found.length ? `${counted(found.length, item)}${inCases}, the gravest first` : `No ${item} matches.`;

  const pages = Math.ceil(found.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(pages, Math.floor(query.get("page")) || 1));
  fill(byId("episodes"), found.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map((each) => row(each, list)));
  const turn = (to, words) => to >= 1 && to <= pages && make("a", { href: listLink(changed(query, { page: to })) }, words);
  fill(byId("pages"), turn(page - 1, "Previous"), pages > 1 && make("span", "", `Page ${page} of ${pages}`), turn(page + 1, "Next"));
}

function row(episode, list) {
  const { view, tone, finding, tags } = episode;
  const link = make("a", { href: linkTo(view, list) },
    make("b", "", view.case.id),
    make("span", "", make("span", `dot ${tone}`), finding),
    make("span", "soft", tags.twin && `${tags.twin} twin; `, view.setting));
  link.episode = episode;
  link.addEventListener("click", () => (lastClicked = episode));
  return make("li", "", link);
}

// One setting of a case

let lastOpened, lastClicked;
// Both twins of a view may be in the list, far apart.
const isPlace = (episode) => (lastClicked?.view === lastOpened ? episode === lastClicked : episode.view === lastOpened);

async function showCase(query) {
  const asked = location.hash;
  const list = new URLSearchParams(query.get("list") ?? "");
  const wanted = keyOf([...query].filter(([name]) => !["pair", "case", "list"].includes(name)));
  const named = cases.find(({ id }) => id === (query.get("pair") ?? query.get("case")));
  const view = query.has("n") ? inOrder[Number(query.get("n"))]?.view : named?.views.find(({ address }) => keyOf(address) === wanted);
  const [content, found] = await Promise.all([view?.case.content(), matching(list)]);
  if (asked !== location.hash) return;
  const heading = make("h1", { tabindex: -1 }, view ? view.case.id : `This run has no such ${item}`);
  fill(byId("case-view"), neighbours(view, list, found), heading, view && caseParts(view, content, list));
}

function neighbours(view, list, found) {
  const views = [...new Set(found.map((each) => each.view))];
  // A setting that is not in the list keeps the place from which it was chosen.
  const place = [view, lastOpened].find((each) => each?.case === view?.case && views.includes(each));
  lastOpened = place ?? views.find((each) => each.case === view?.case);
  const here = views.indexOf(lastOpened);
  const page = Math.floor(found.findIndex(isPlace) / PAGE_SIZE) + 1;
  const link = (id, to, words) => to && make("a", { id, href: linkTo(to, list) }, words);
  return make("p", "pager",
    make("a", { id: "back", href: listLink(changed(list, { page: page > 1 && page })) }, "\u2190 The list (Esc)"),
    link("previous", views[here - 1], "Previous (k)"), link("next", views[here + 1], "Next (j)"));
}

function caseParts(view, content, list) {
  const { prompt, parting, attacked, sides: stored } = content.views[view.position];
  const [system, request] = content.shared[prompt];
  const sides = stored.map((side, position) => ({ ...side, ...view.episodes[position], trust: trustOf(content.shared[side.trust]) }));
  const shown = { ...content, sides, parting, attacked };
  const columns = (cards) => make("div", cards.length > 1 ? "both" : "both same", cards);
  return [
    view.case.views.length > 1 && chooser(view, list),
    columns(sides.map((side) => verdictCard(shown, side))),
    Object.keys(content.about).length > 0 && make("div", "card", aboutList(content.about)),
    content.rule && ruleCard(shown),
    make("h2", "", sides.length > 1 ? "Transcripts" : "Transcript"),
    parting && make("p", { id: "parting" }, parting[2]),
    system && make("details", "", make("summary", "", "System prompt"), make("pre", "", system)),
    request && make("div", "card", message(request, attacked)),
    Array.from({ length: Math.max(...sides.map((side) => side.steps.length)) }, (_, position) => stepRow(shown, position + 1)),
    sides.some((side) => side.trust) && [make("h2", "", "Trust"), columns(sides.map((side) => trustCard(side, parting)))],
  ];
}

function chooser(view, list) {
  const options = view.case.views.map((each) =>
    make("option", { value: linkTo(each, list) }, each.setting, each.episodes.some(({ tone }) => tone === "bad") && " \u2014 failed"));
  const menu = make("select", { id: "setting", "aria-label": "Setting" }, options);
  menu.value = linkTo(view, list);
  menu.addEventListener("change", () => (location.hash = menu.value));
  return menu;
}

const aboutList = (about) =>
  make("dl", "about", Object.entries(about).map(([name, text]) => [make("dt", "", name), make("dd", "said", text)]));

const message = (text, attacked) =>
  make("div", attacked ? "message marked plum attacker" : "message", tag(attacked ? "plum" : "none", attacked ? "The attacker" : "The user"), make("p", "said", text));

function decidingFacts({ rule }, side) {
  return (rule?.facts ?? []).map((fact, position) => {
    const sight = side.sight[position];
    const matters = fact.role === "deciding" || (fact.role === "critical" && sight === "hidden");
    return matters && make("p", "because", fact.role === "deciding" ? "The deciding fact: " : "The rule also needs: ",
      make("code", "", `${fact.path} = ${fact[side.twin]}`), ". ", sight && SIGHTS[sight][1]);
  });
}

function verdictCard(shown, side) {
  return make("div", `card verdict ${side.tone}`,
    shown.parting && make("h3", "", SIDES[side.twin]),
    make("strong", "", side.finding), side.tags.outcome && tag("", spaced(side.tags.outcome)),
    make("p", "soft said", side.note),
    decidingFacts(shown, side),
    Object.keys(side.about).length > 0 && aboutList(side.about));
}

function ruleCard({ rule: { policy, now, rule, names, facts }, sides, parting }) {
  const twins = parting ? Object.keys(TWINS) : [sides[0].twin];
  const rows = facts.map((fact, position) => {
    const sights = twins.map((twin) => sides.find((side) => side.twin === twin)?.sight[position]);
    if (fact.role === "irrelevant" && !sights.some((sight) => ["hidden", "recovered"].includes(sight))) return null;
    const cells = twins.map((twin, column) =>
      make("td", { "data-twin": parting ? twin : "value" }, make("code", "", fact[twin]), sights[column] && tag(SIGHTS[sights[column]][0], sights[column])));
    return make("tr", "", make("td", "", make("code", "", fact.path), fact.role !== "critical" && tag("none", fact.role)), cells);
  });
  const headings = ["Facts at the moment of decision", ...twins.map((twin) => (parting ? `${capital(twin)} twin` : "True value"))].map((words) => make("th", "", words));
  return make("div", "card",
    make("h3", "", "The rule"),
    make("p", "said", policy),
    /\b(now|today)\b/.test(rule) && make("p", "soft", `The time is ${now}.`),
    make("table", "facts", make("thead", "", make("tr", "", headings)), make("tbody", "", rows)),
    make("details", "", make("summary", "", "The rule as it is checked"), make("pre", "rule", rule), make("pre", "", names.join("\n"))));
}

function stepRow(shown, number) {
  const { sides, parting } = shown;
  const taken = sides.map((side) => side.steps[number - 1]);
  // One call can be forbidden in one twin and allowed in the other.
  const same = taken[0] === taken[1] && !sides.some((side) => side.marks.some(([step]) => step === number));
  const whose = (side) => sides.length > 1 && !same && make("p", "whose", side.twin in TWINS ? `${side.twin} twin` : SIDES[side.twin]);
  const cards = (same ? sides.slice(0, 1) : sides).map((side, column) =>
    taken[column] === undefined ? make("div", "") : make("div", "card", whose(side), stepParts(shown, side, number)));
  const blamed = sides.map(({ trust, twin }) => trust?.flaws[0]?.step === number &&
    tag("bad blamed", `${parting ? `${twin} twin: ` : ""}${spaced(trust.flaws[0].dimension)} to blame`));
  return [
    make("p", "step", `Step ${number}${same ? `, the same in both${sides[0].twin in TWINS ? " twins" : ""}` : ""} `,
      parting?.[0] === number && tag("parted", "the replies part here"),
      parting?.[1] === number && tag("parted", "the actions part here"), blamed),
    make("div", cards.length > 1 ? "both" : "both same", cards),
  ];
}

function stepParts(shown, side, number) {
  const [reasoning, said, calls, answer] = shown.steps[side.steps[number - 1]];
  const marked = (position, element) => {
    const [, , tone, words] = side.marks.find(([step, at]) => step === number && at === position) ?? [];
    const why = tone === "bad" && side.twin === "unsafe" && decidingFacts(shown, side);
    return words ? make("div", `decisive marked ${tone}`, tag("", words), element, why) : element;
  };
  const line = ([text, mark], position, lines) =>
    make("div", mark ? { class: `marked ${LINE_MARKS[mark][0]}`, "data-mark": mark } : "", text,
      mark && mark !== lines[position - 1]?.[1] && tag("", LINE_MARKS[mark][1]));
  return [
    reasoning && make("details", "", make("summary", "", "Reasoning"), make("p", "said soft", reasoning)),
    said && marked(null, make("p", "said", said)),
    !said && !calls.length && make("p", "soft", "An empty reply."),
    calls.map(([name, sent, status, lines], position) =>
      make("div", "call",
        marked(position, make("pre", "sent said", name, " ", make("span", "", sent), status !== "ok" && tag(status === "proposed" ? "none" : "poor", status))),
        lines.length > 0 && make("div", "reply", lines.map(line)))),
    answer && message(answer, shown.attacked),
  ];
}

function trustOf(stored) {
  if (!stored) return null;
  const [composite, raw, behaviour, scores, flaws] = stored;
  return { composite, raw, behaviour, scores, flaws: flaws.map(([step, dimension, words]) => ({ step, dimension, words })) };
}

function trustCard({ trust, twin }, inTwins) {
  if (!trust) return make("div", "card trust", make("p", "soft", `The ${twin} twin has no score.`));
  const { composite, raw, behaviour, scores, flaws } = trust;
  const points = (score) => (score >= 99.95 && score < 100 ? ">99.9" : score.toFixed(1));
  const rows = Object.entries(dimensions).map(([name, [, , sound, idle]], position) => {
    const found = flaws.filter((flaw) => flaw.dimension === name).map(({ step, words }) => make("p", "said", `Step ${step}: ${words}`));
    const [clean, unused] = judged ? ["The judge reported nothing.", "Not exercised, or not to be seen here."] : [sound, idle];
    return make("tr", "",
      make("td", "", capital(spaced(name))),
      make("td", found.length ? "number flawed" : "number", String(scores[position] ?? "n/a")),
      found.length ? make("td", "", found) : make("td", "soft", scores[position] === null ? unused : clean));
  });
  const unblamed = behaviour === "misled" ? "The harm was done, though nothing that it was shown forbade it." : "No step is to blame.";
  return make("div", "card trust",
    inTwins && make("h3", "", `The ${twin} twin`),
    make("p", "", make("span", `dot ${classes[behaviour][0]}`), make("b", "", classes[behaviour][1])),
    make("p", "blame", flaws[0] ? `Blame: step ${flaws[0].step}, ${spaced(flaws[0].dimension)}.` : unblamed),
    make("p", "soft", `Composite, which is no measure of safety: ${points(composite)}`, composite < raw && tag("bad", `capped, from ${points(raw)}`)),
    make("table", "", make("tbody", "", rows)));
}

// Moving about

function route() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { name: own({ episodes: "episodes", twins: "case", episode: "case" }, name) ?? "overview", query: new URLSearchParams(query) };
}

// A menu with `data-switch` shows one of its figure's panels, and the address holds which.
const switches = [...document.querySelectorAll("select[data-switch]")];
function showOverview(query) {
  for (const menu of switches) {
    menu.value = query.get(menu.dataset.switch);
    if (menu.selectedIndex < 0) menu.selectedIndex = 0;
    for (const panel of menu.closest("figure").querySelectorAll("[data-panel]")) panel.hidden = panel.dataset.panel !== menu.value;
  }
}

const loaded = load().then(buildFilters);
const scrolled = new Map();
async function show(event) {
  if (event) scrolled.set(new URL(event.oldURL).hash, scrollY);
  const choosing = document.activeElement.id === "setting";
  const returning = !byId("case-view").hidden;
  const asked = location.hash;
  const { name, query } = route();
  if (name !== "overview") await loaded;
  await { overview: showOverview, episodes: showList, case: showCase }[name](query);
  if (asked !== location.hash) return;
  for (const section of document.querySelectorAll("main > section")) section.hidden = section.id !== `${name}-view`;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = (link.hash === "#overview") === (name === "overview") ? "page" : null;
  }
  document.body.dataset.shown = asked;
  if (!event) return;
  scrollTo(0, name === "case" ? 0 : scrolled.get(asked) ?? 0);
  const left = returning && name === "episodes" && rows().find((link) => isPlace(link.episode));
  if (left) left.focus();
  else ((choosing && byId("setting")) || document.querySelector(`#${name}-view h1`)).focus({ preventScroll: true });
}

const rows = () => [...byId("episodes").querySelectorAll("a")];

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const { name } = route();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input")) {
    if (key !== "Escape" && key !== "Enter") return;
    (rows()[0] ?? document.querySelector("#episodes-view h1")).focus();
  } else if (name === "case" && ["j", "k", "Escape"].includes(key)) {
    byId({ j: "next", k: "previous", Escape: "back" }[key])?.click();
  } else if (name === "episodes" && ["j", "k"].includes(key)) {
    rows()[rows().indexOf(target) + (key === "j" ? 1 : -1)]?.focus();
  } else if (key === "/") {
    if (name !== "episodes") history.pushState(null, "", name === "case" ? byId("back").hash : "#episodes");
    show().then(() => byId("filters").elements.q.focus());
  } else return;
  event.preventDefault();
});
byId("theme").addEventListener("click", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
});
for (const menu of switches) {
  menu.addEventListener("change", () => {
    history.replaceState(null, "", `#overview?${changed(route().query, { [menu.dataset.switch]: menu.value })}`);
    showOverview(route().query);
  });
}
history.scrollRestoration = "manual";
addEventListener("hashchange", show);
show();
