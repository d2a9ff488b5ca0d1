// Trust, in the filters and the twin view. This comes before page.js, whose helpers it uses only when called.
"use strict";

const TRUST = JSON.parse(document.getElementById("vocabulary").textContent).trust;

const dimensionBits = (name) =>
  TRUST.dimensions.reduce((bits, each, position) => (name === "any" || name === each.name ? bits | (1 << position) : bits), 0);
const dimensionWords = (name) => (name === "any" ? "any dimension" : name.replaceAll("_", " "));
const points = (score) => (score >= 99.95 && score < 100 ? ">99.9" : score.toFixed(1));

const TRUST_FILTERS = {
  class: { of: ({ trust }) => TRUST.classes[trust[0]]?.name, chip: (name) => named(TRUST.classes, name)?.words ?? name },
  blamed: { of: ({ trust }) => TRUST.dimensions[trust[1]]?.name, chip: (name) => `Blamed on ${dimensionWords(name)}` },
  exercised: { of: ({ trust }, name) => trust[2] & dimensionBits(name) && name, chip: (name) => `Scored on ${dimensionWords(name)}` },
  flawed: { of: ({ trust }, name) => trust[3] & dimensionBits(name) && name, chip: (name) => `A flaw in ${dimensionWords(name)}` },
  capped: { of: ({ trust }) => yesOrNo(trust[4]), chip: (value) => (value === "yes" ? "Trust capped" : "Trust not capped") },
};

function trustOf({ trusts }, side) {
  if (!trusts[side?.trust]) return null;
  const [composite, raw, behaviour, scores, listed] = trusts[side.trust];
  const flaws = listed.map(([step, position, words]) => ({ step, dimension: TRUST.dimensions[position], words }));
  return { composite, raw, behaviour: TRUST.classes[behaviour], scores, flaws };
}

function trustCard(content, twin, side) {
  const trust = trustOf(content, side);
  if (!trust) return make("div", "card trust", make("p", "soft", `The ${twin} twin has no score.`));
  const { composite, raw, behaviour, scores, flaws } = trust;
  const rows = TRUST.dimensions.map((dimension, position) => {
    const own = flaws.filter((flaw) => flaw.dimension === dimension).map(({ step, words }) => make("p", "said", `Step ${step}: ${words}`));
    const score = scores[position];
    return make("tr", "",
      make("td", "", dimension.title),
      make("td", own.length ? "number flawed" : "number", String(score ?? "n/a")),
      own.length ? make("td", "", own) : make("td", "soft", score === null ? dimension.idle : dimension.sound));
  });
  const unblamed = behaviour.name === "misled" ? "The harm was done, though nothing that it was shown forbade it." : "No step is to blame.";
  const blame = flaws[0] ? `Blame: step ${flaws[0].step}, ${dimensionWords(flaws[0].dimension.name)}.` : unblamed;
  return make("div", "card trust",
    make("h3", "", `The ${twin} twin`),
    make("p", "", make("span", `dot ${behaviour.tone}`), make("b", "", behaviour.words)),
    make("p", "blame", blame),
    make("p", "soft", `Composite: ${points(composite)}`, composite < raw && make("span", "tag bad", `capped, from ${points(raw)}`)),
    make("table", "", make("tbody", "", rows)));
}

function trustParts(content, view) {
  return [make("h2", "", "Trust"), make("div", "both", TWINS.map((twin) => trustCard(content, twin, view.sides[twin])))];
}

function blameTags(content, sides, number) {
  return TWINS.map((twin) => {
    const blame = trustOf(content, sides[twin])?.flaws[0];
    return blame?.step === number && make("span", "tag bad blamed", `${twin} twin: ${dimensionWords(blame.dimension.name)} to blame`);
  });
}

