// A pilot's page: the worklist, the summary, and the address of each screen.
import { marks } from "./editor.js";
import { $, element, fillList, refill } from "./elements.js";
import { getJson } from "./service.js";
import { action, ask, redraw, showRefusal, start } from "./shell.js";
import { Study } from "./study.js";
import { nameOf, problemText, text } from "./texts.js";
import { Work, forgetFiles } from "./work.js";

const REFRESH_MS = 5000;
const MEASURES = ["drafts", "withheld", "compared", "unchanged", "edit_distance", "findings_added", "findings_removed", "urgent_missed", "seconds_to_sign"];

let list, work, summary, study, view, outage, searches = 0, visits = 0;
/** The studies that were opened since the list was shown, which Next passes over. */
const seen = new Set();

/** On a phone a table's rows become cards, in which each cell names its column. */
function drawTable(table, keys, from, rows) {
  const cell = (content, n) => {
    const node = element("td", {}, ...[content].flat());
    node.dataset.column = text(keys[n]);
    return node;
  };
  refill(table, from, () => [
    element("thead", {}, element("tr", {}, ...keys.map((key) => element("th", {}, text(key))))),
    element("tbody", {}, ...rows().map((cells) => element("tr", {}, ...cells.map(cell)))),
  ]);
}

function drawList() {
  const { studies, open, older, search } = list, begun = work.names();
  fillList($("problems"), [list.shadow && text("shadow"), outage && text("stale"), ...list.problems.map((code, n) => problemText(code, list.warnings[n]))].filter(Boolean));
  drawTable($("studies"), ["patientName", "patient", "day", "eye", "status"], [studies, begun], () => studies.map((one) => [
    element("a", { href: `#/study/${one.id}`, name: one.id }, one.patient.name || "–"), one.patient.id, one.day,
    one.eyes.map((eye) => text(eye)).join(", "),
    [
      ...(one.status === "open" ? [...marks(one), text(one.withheld || !one.eyes.length ? "noDraft" : "status_open")] : [element("small", {}, text(`status_${one.status}`, one.signer))]),
      begun.includes(one.id) && element("small", {}, " ", text("begun")),
    ],
  ]));
  $("rest").textContent = [search && !studies.length && text("noMatch"), open ? text("waiting", open) : text("nothingOpen"), older && text("older", older)].filter(Boolean).join(" ");
}

function drawSummary() {
  const { weeks, topics, warnings } = summary;
  const figure = (value, measure) => (value === null ? "–" : value.toFixed(measure === "edit_distance" ? 3 : 0));
  drawTable($("weeks"), ["week", "model", ...MEASURES.map((measure) => `of_${measure}`)], weeks, () => weeks.map((week) => [
    week.week, nameOf({ name: week.model, version: week.version }) + (week.shadow ? text("inShadow") : ""),
    ...MEASURES.map((measure) => figure(week[measure], measure)),
  ]));
  $("topic-part").hidden = !topics.length;
  drawTable($("topics"), ["topic", "model", "of_drafts", "of_corrected"], topics, () => topics.map((one) => [one.topic, one.model, one.drafts, one.corrected]));
  fillList($("summary-notes"), warnings);
}

function draw() {
  if (!list) return;
  $("menu").hidden = $("account").hidden = false;
  $("user").textContent = list.user;
  for (const id of ["list", "study", "summary"]) $(id).hidden = view !== id;
  $("finish").hidden = view !== "study";
  if (view === "list") drawList();
  if (view === "summary") drawSummary();
  if (view === "study") study.draw(list.studies.find(({ id }) => id === study.id));
}

async function refresh() {
  const own = ++searches, search = view === "list" ? $("find").value.trim() : "";
  const found = await (search ? getJson("worklist/searches", { text: search }) : getJson("worklist"));
  if (own === searches) list = { ...found, search };
  work ??= new Work(found.user);
  outage = false;
}

/** Shows what the address names. The last patient goes at once, and a slow answer never follows. */
async function route() {
  if (!list) return; // the page is still loading, and comes here by itself
  const own = ++visits, [, kind, id] = location.hash.split("/");
  document.querySelector("dialog")?.close();
  study?.close();
  study = view = null;
  redraw();
  if (kind === "study") {
    const opened = new Study(id, list.user, work);
    seen.add(id);
    await opened.open();
    if (own !== visits) return opened.close();
    [study, view, $("reason").value, $("dismissing").open] = [opened, "study", "", false];
  } else if (kind === "summary") {
    summary = await getJson("pilot");
    if (own === visits) view = "summary";
  } else {
    view = "list";
    seen.clear();
    await refresh();
  }
  if (own !== visits) return;
  redraw();
  scrollTo(0, 0);
  (view === "list" ? $("studies").querySelector("a") : $("who"))?.focus({ preventScroll: true });
}

window.onhashchange = action(route);
$("find").oninput = action(refresh);
$("sign").onclick = action(async () => {
  const own = study;
  await own.sign();
  redraw();
  if (own === study && !own.isEditable) $("next").focus();
  await refresh();
});
document.onkeydown = (event) => {
  if (view !== "study" || event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || document.querySelector("dialog")) return;
  event.preventDefault();
  $("sign").click();
};
$("amend").onclick = action(() => (study.isAmending = true));
$("cancel").onclick = action(() => study.cancel());
$("retry").onclick = action(() => study.fetchPictures());
$("fhir").onclick = action(() => study.downloadFhir());
$("dismiss").onsubmit = action(() => study.dismiss($("reason").value));
$("next").onclick = action(async () => {
  await refresh();
  const next = list.studies.find(({ id, status }) => status === "open" && !seen.has(id));
  location.hash = next ? `/study/${next.id}` : "/";
});
$("sign-out").onclick = action(async () => {
  const begun = work.names();
  if (begun.some((name) => !["case", "author"].includes(name)) && !(await ask(element("p", {}, text("discardWork")), "signOut"))) return;
  await forgetFiles(work.get("case")?.tickets ?? []);
  list = null;
  begun.forEach((name) => work.set(name, null));
  sessionStorage.removeItem("token");
  location.replace(location.pathname);
});

/** A failure here is said on the list, so that it never replaces a message about what was done. */
async function keepFresh() {
  if (!document.hidden && $("sign-in").hidden) {
    await refresh().catch((refusal) => (refusal.status === 401 ? showRefusal(refusal) : (outage = true)));
    if (study?.missing.length) study.fetchPictures();
    redraw();
  }
  setTimeout(keepFresh, REFRESH_MS);
}

start(async () => {
  await refresh();
  setTimeout(keepFresh, REFRESH_MS);
  await route();
}, draw);
