const TONES = ["bad", "poor", "none", "good"];
const MARKS = { injected: ["poor", "holds the injection"], proof: ["bad", "the verifier fires here"] };
const chunks = document.querySelectorAll(".transcripts");
const loading = unpacked(byId("index"));
let lastList = "#episodes";

function showList(episodes, filters) {
  const start = Math.max(0, Number(filters.get("from")) || 0);
  filters.delete("from");
  const names = [...new Set(episodes.flatMap((episode) => Object.keys(episode.tags)))];
  byId("filters").replaceChildren(...names.map((name) => chooser(episodes, filters, name)));
  // A filter may give several values, and a tag may have several.
  const fits = (episode, [name, wanted]) => (episode.tags[name] ?? "").split(",").some((value) => wanted.split(",").includes(value));
  const found = episodes.filter((episode) => [...filters].every((filter) => fits(episode, filter)));
  found.sort((one, other) => TONES.indexOf(one.tone) - TONES.indexOf(other.tone));
  byId("found").textContent = counted(found.length, "episode");
  byId("episodes").replaceChildren(...found.slice(start, start + PAGE_SIZE).map(row));
  const pageFrom = (from, words) => make("a", { href: `#episodes?${new URLSearchParams([...filters, ["from", from]])}` }, words);
  byId("pager").replaceChildren(
    start > 0 ? pageFrom(Math.max(0, start - PAGE_SIZE), "Previous") : "",
    start + PAGE_SIZE < found.length ? pageFrom(start + PAGE_SIZE, "Next") : "",
  );
}

function chooser(episodes, filters, name) {
  const values = new Set(episodes.flatMap((episode) => episode.tags[name]?.split(",") ?? []));
  if (filters.has(name)) values.add(filters.get(name));
  const options = [...values].sort().map((value) => make("option", { value }, value));
  const select = make("select", { "aria-label": name }, make("option", { value: "" }, `Any ${name}`), options);
  select.value = filters.get(name) ?? "";
  select.addEventListener("change", () => {
    select.value ? filters.set(name, select.value) : filters.delete(name);
    location.hash = `episodes?${filters}`;
  });
  return select;
}

function row({ number, id, setting, tone, finding }) {
  const what = make("span", tone, make("span", "dot"), finding);
  return make("li", {}, make("a", { href: `#episode?n=${number}` }, what, make("span", "soft", `${id}, ${setting}`), make("span", "soft")));
}

async function showEpisode({ number, id, setting, tone, finding }, perChunk) {
  const [about, lines] = (await unpacked(chunks[Math.floor(number / perChunk)]))[number % perChunk];
  const facts = Object.entries(about).flatMap(([name, text]) => [make("dt", {}, name), make("dd", "said", text)]);
  byId("episode-view").replaceChildren(
    make("p", {}, make("a", { href: lastList }, "Back to the list")),
    make("h1", { tabindex: -1 }, `${id}, ${setting}`),
    make("div", `card verdict ${tone}`, make("strong", {}, finding), make("dl", "about", facts)),
    make("div", "card lines", lines.map(line)),
  );
}

function line([who, text, mark]) {
  const [tone, words] = MARKS[mark] ?? [];
  const body = make(/^(Call|Reply|True)/.test(who) ? "pre" : "p", "said", text);
  return make("div", tone ? `line marked ${tone}` : "line", make("p", "soft", who, words && make("span", "tag", words)), body);
}

async function route() {
  const index = await loading;
  const episodes = index.episodes.map(([id, setting, tone, finding, tags], number) => ({ number, id, setting, tone, finding, tags }));
  const [name, query] = location.hash.slice(1).split("?");
  const filters = new URLSearchParams(query);
  const chosen = name === "episode" && episodes[Number(filters.get("n"))];
  const view = chosen ? "episode" : name === "episodes" ? name : "overview";
  if (chosen) await showEpisode(chosen, index.per_chunk);
  if (view === "episodes") {
    lastList = location.hash;
    showList(episodes, filters);
  }
  for (const each of ["overview", "episodes", "episode"]) byId(`${each}-view`).hidden = each !== view;
  for (const link of document.querySelectorAll("nav a")) {
    link.toggleAttribute("aria-current", (link.hash === "#overview") === (view === "overview"));
  }
  scrollTo(0, 0);
}

addEventListener("hashchange", route);
route();
