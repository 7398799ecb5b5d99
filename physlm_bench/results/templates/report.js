"use strict";
const byId = (id) => document.getElementById(id);

for (const button of document.querySelectorAll("tbody button")) {
  button.onclick = () => {
    const open = button.ariaExpanded !== "true";
    button.ariaExpanded = open;
    for (const row of button.closest("tbody").querySelectorAll(".part")) row.hidden = !open;
  };
}
addEventListener("beforeprint", () => document.querySelector("#failures details")?.setAttribute("open", ""));

// Strings are appended as text nodes, so no reply is ever read as markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

// These letters have no accent that Unicode could take off.
const PLAIN = { ø: "o", ł: "l", đ: "d", ð: "d", ħ: "h", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th", "’": "'" };
const fold = (text) =>
  text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036føłđðħıßæœþ’]/g, (sign) => PLAIN[sign] ?? "");

function browse(data) {
  const [PAGE, MOST_ANSWERS, OPENING] = [25, 50, "#items?"];
  const names = Object.fromEntries(Object.entries(data.names).map(([name, pairs]) => [name, new Map(pairs)]));
  const items = data.groups.flatMap((group) =>
    group.rows.map(([outcome, id, subjects, domain, known, marks, query, reply, parsed, answers, trace, probability]) => (
      { group, outcome, id, subjects, domain, known, marks, query, reply, parsed, answers, trace, probability }
    )),
  );
  const address = () => new URLSearchParams(location.hash.startsWith(OPENING) ? location.hash.slice(OPENING.length) : "");

  function card(item) {
    const { group, outcome } = item;
    const fields = element("dl", "");
    const add = (name, ...value) => fields.append(element("dt", "", name), element("dd", "", ...value));
    const answers = group.answers[item.answers];
    const more = answers.length > MOST_ANSWERS ? [`and ${answers.length - MOST_ANSWERS} more`] : [];
    add("Prompt", group.shots && element("details", "", element("summary", "", "Shots"), group.shots), item.query);
    for (const earlier of item.trace) add("Earlier", earlier);
    add(outcome === "error" ? "Error" : "Reply", item.reply ?? "");
    add("Parsed", item.parsed ?? "-");
    add("Accepted", [...answers.slice(0, MOST_ANSWERS), ...more].join("  |  "));
    if (item.probability !== null) add("Probability", `${(100 * item.probability).toFixed(1)}% for the right candidate`);
    const facts = [names.task.get(group.task), names.question.get(group.question), item.subjects.join(", ")];
    facts.push(names.known.get(item.known), ...item.marks.map((mark) => names.mark.get(mark)), item.id);
    const badge = element("b", "outcome", outcome);
    badge.dataset.outcome = outcome;
    return element("article", "sample", element("header", "", badge, facts.filter(Boolean).join(" · ")), fields);
  }

  function mentions(item, text) {
    item.group.folded ??= item.group.answers.map((answers) => fold(answers.join("\n")));
    item.folded ??= fold([item.id, ...item.subjects, item.query, item.reply, ...item.trace].join("\n"));
    return item.folded.includes(text) || item.group.folded[item.answers].includes(text);
  }

  function matching({ task, question, domain, outcome, mark, known, counted, search }) {
    const text = fold(search ?? "").trim();
    const listed = Object.hasOwn(data.selections, counted) ? data.selections[counted] : [];
    const fits = (wanted, value) => !wanted || wanted === value;
    return (counted ? listed.map((at) => items[at]) : items).filter(
      (item) =>
        fits(task, item.group.task) && fits(question, item.group.question) && fits(domain, item.domain) &&
        fits(outcome, item.outcome) && fits(known, item.known) && (!mark || item.marks.includes(mark)) &&
        (!text || mentions(item, text)),
    );
  }

  // The controls and the items both follow from the address alone.
  function show() {
    const view = Object.fromEntries(address());
    const asked = data.groups.filter((group) => !view.task || group.task === view.task).map((group) => group.question);
    for (const [name, labels] of Object.entries(names)) {
      const values = new Set(["", ...(name === "question" ? asked : labels.keys()), view[name] ?? ""]);
      byId(name).replaceChildren(...[...values].map((value) => new Option(labels.get(value) ?? (value || "all"), value)));
      byId(name).value = view[name] ?? "";
      byId(name).parentNode.hidden = values.size === 1;
    }
    if (byId("search").value !== (view.search ?? "")) byId("search").value = view.search ?? "";
    const found = matching(view);
    const page = Math.max(1, Math.min(parseInt(view.page) || 1, Math.ceil(found.length / PAGE)));
    const [first, last] = [(page - 1) * PAGE, Math.min(page * PAGE, found.length)];
    byId("samples").replaceChildren(...found.slice(first, last).map(card));
    byId("count").textContent = found.length ? `${first + 1} to ${last} of ${found.length}` : "No items";
    for (const [id, step, none] of [["previous", -1, first === 0], ["next", 1, last === found.length]]) {
      byId(id).disabled = none;
      byId(id).onclick = () => change({ page: page + step });
    }
  }

  // `typing` keeps the letters of one search in one step of the history.
  function go(hash, typing = false) {
    const same = hash === location.hash || (typing && history.state?.typing);
    history[same ? "replaceState" : "pushState"]({ typing }, "", hash);
    show();
  }

  function change(changes, typing) {
    const view = Object.entries({ ...Object.fromEntries(address()), page: "", ...changes });
    go(OPENING + new URLSearchParams(view.filter(([, value]) => value)), typing);
  }

  // A new address leads down to its items. One that was seen before keeps its place on the page.
  function arrive() {
    show();
    if (history.state || !location.hash.startsWith(OPENING)) return;
    history.replaceState({}, "");
    byId("browser").scrollIntoView();
  }

  const outdated = { task: { question: "", counted: "" }, question: { counted: "" }, counted: { task: "", question: "" } };
  for (const name in names) byId(name).onchange = () => change({ ...outdated[name], [name]: byId(name).value });
  byId("search").oninput = () => change({ search: byId("search").value }, true);
  byId("clear").onclick = () => go(OPENING);
  addEventListener("click", (event) => {
    const link = event.target.closest?.(`a[href^="${OPENING}"]`);
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
    byId("browser").scrollIntoView();
  });
  addEventListener("popstate", arrive);
  arrive();
}

if (byId("data")) browse(JSON.parse(byId("data").textContent));
