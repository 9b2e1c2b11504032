// Draws the state. Text enters the page only as text nodes, never as markup.
import { $, element, percent, refill } from "./elements.js";
import { drawStatements, isBlankOf } from "./statements.js";
import { refusalText, text, translatePage, warningsOf } from "./texts.js";

const ARTERIES = ["oa", "cra", "pca"], INDICES = ["psv", "edv", "ri"];
const HEAT = [255, 150, 0], MOST_OPACITY = 0.7;
const LIKELIEST = 6, ROWS = ":is(.findings, .topics) li";
const ALARMS = ["unfamiliar_images", "poor_image", "withheld", "many_images"];
// The service refuses the same ones in a correction or a signed report.
export const BLANK = /\[(?:eye|side|size|position|value|age|sex|history|眼别|侧别|大小|位置|数值|年龄|性别|病史|(?:check: |待填：)[^[\]\n]{1,200})\]/g;

export const nameOf = ({ name, version }) => (version ? text("version", name, version) : name);
export const triageMark = (triage) => (triage ? element("mark", { className: `triage ${triage.split(" ")[0]}` }, text(`triage ${triage}`)) : "");
const removeButton = (what, onclick) => element("button", { ariaLabel: text("remove", what), onclick }, "×");

export function buildFlowTable() {
  for (const artery of ARTERIES) {
    const heading = element("th", { id: artery, scope: "row" });
    heading.dataset.text = artery;
    const cells = INDICES.map((index) => {
      const name = `${artery}_${index}`, ariaLabel = `${artery} ${index}`.toUpperCase();
      return element("td", {}, element("input", { name, ariaLabel, inputMode: "decimal", autocomplete: "off", maxLength: 20 }));
    });
    $("flow").tBodies[0].append(element("tr", {}, heading, ...cells));
  }
}

export function draw(state, actions) {
  const { models, model, images, reply } = state;
  translatePage();
  $("error").textContent = state.error?.() ?? "";
  $("done").textContent = (state.done ?? []).map((key) => text(key)).join(" ");
  $("done").classList.toggle("busy", state.saving);
  $("sign-in").hidden = !state.needsToken;
  $("to-worklist").hidden = !state.hasWorklist;
  refill($("model"), [models, model], () => models.map((each) => new Option(nameOf(each), each.name, false, each === model)));
  document.querySelector("main").hidden = !model;
  if (!model) return;

  // The number and the button stand above the image, whose corners often hold its OD or OS mark.
  refill($("images"), images.map(({ id }) => id), () => images.map((image, n) => element(
    "figure", {},
    element("figcaption", {}, text("image", n + 1), removeButton(text("image", n + 1), () => actions.removeImage(image))),
    element("div", {}, element("img", { src: image.preview, alt: text("image", n + 1) }), element("canvas")),
  )));
  $("uploading").textContent = state.uploads ? text("uploading") : "";
  drawStatements($("statements"), reply?.statements ?? [], (topic, text) => actions.choose({ topic, text }));
  drawFindings(state, actions);
  drawKeywords(state, actions);
  $("flow-part").hidden = !model.reads_flow;
  $("write").textContent = text(reply ? "writeAgain" : "write");
  $("write").disabled = !images.length;
  $("status").textContent = state.writing ? text("writing") : state.outdated ? text("outdated") : "";
  $("status").classList.toggle("busy", state.writing);
  $("draft").hidden = !(reply || state.refusal || state.textIsEdited);
  drawWarnings(state);
  drawDraft(state);
  drawBlanks(state, actions);
  showEvidence(reply, document.querySelector(`${ROWS}:hover`) ?? document.querySelector(`${ROWS}:focus-within`));
}

/** Every finding that the model knows is here. Ticks change in place, so that the focus stays. */
function drawFindings({ reply, keywords }, actions) {
  const findings = reply?.findings ?? [];
  $("finding-part").hidden = !findings.length || reply.statements.length > 0;
  $("grades").textContent = Object.entries(reply?.grades ?? {}).map((grade) => grade.join(": ")).join(", ");
  const suggested = reply?.predicted_keywords.map(({ keyword }) => keyword);
  const isNotable = (one, n) => n < LIKELIEST || one.check || suggested.includes(one.finding);
  const item = ({ finding, probability, check, scale }) => {
    const box = element("input", { type: "checkbox", onchange: () => actions.tick({ finding, scale, ticked: box.checked }) });
    return element(
      "li", { finding }, element("label", {}, box, finding), check ? element("mark", {}, text("check")) : "",
      element("meter", { value: probability, ariaHidden: true }), element("small", {}, percent(probability)),
    );
  };
  const shown = findings.map(({ finding, probability, check }) => [finding, probability, check]);
  refill($("findings"), shown, () => findings.filter(isNotable).map(item));
  refill($("unlikely"), shown, () => findings.filter((one, n) => !isNotable(one, n)).map(item));
  $("more").hidden = !$("unlikely").children.length;
  $("more").firstChild.textContent = text("more", $("unlikely").children.length);
  for (const row of document.querySelectorAll(".findings li")) {
    row.querySelector("input").checked = keywords.includes(row.finding);
  }
  for (const row of document.querySelectorAll(ROWS)) {
    const control = row.querySelector("input, select");
    row.onpointerenter = control.onfocus = () => showEvidence(reply, row);
    row.onpointerleave = control.onblur = () => showEvidence(reply, null);
  }
}

function showEvidence(reply, row) {
  // With no row pointed at, the images show what no finding explains.
  const evidence = reply?.evidence.find(({ finding, topic }) => finding === (row?.finding ?? "unexplained region") && topic === (row?.topic ?? null));
  // One scale holds for all of a record's images, so one without evidence stays clear.
  $("images").querySelectorAll("canvas").forEach((canvas, n) => {
    const grid = evidence?.map[n] ?? [[0]];
    canvas.width = canvas.height = grid.length; // the browser smooths it as it scales it up
    const pixels = grid.flat().flatMap((share) => [...HEAT, 255 * MOST_OPACITY * share]);
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), grid.length), 0, 0);
  });
}

/**
 * A box for each blank of a text, with the words before it. `fill` gets its number and what was typed.
 * An open topic also has a button with its usual wording, which `choose` gets.
 */
export function drawBlankBoxes(node, blanks, fill, statements, choose) {
  const context = ({ input, index, 0: blank }) => [input.slice(0, index).slice(-12), blank];
  const offered = statements.filter((one) => one.offered);
  refill(node, [blanks.map(context), offered], () => blanks.map(context).map(([before, blank], number) => {
    const box = element("input", { placeholder: blank, ariaLabel: blank, size: 8, autocomplete: "off" });
    box.onchange = () => {
      if (box.isFilling || !box.value.trim()) return;
      box.isFilling = true;
      fill({ number, value: box.value.trim() });
    };
    const usual = offered.find(({ topic }) => isBlankOf(blank, topic));
    const accept = usual ? element("button", { className: "usual", onclick: () => choose(usual) }, usual.text) : "";
    return element("span", {}, element("label", {}, element("small", {}, before && `…${before}`), box), accept);
  }));
}

function drawBlanks({ blanks, reply }, actions) {
  $("filling").hidden = !blanks.length;
  $("copy").disabled = blanks.length > 0;
  const filled = [...$("blanks").querySelectorAll("input")].findIndex((box) => box.isFilling);
  drawBlankBoxes($("blanks"), blanks, actions.fill, reply?.statements ?? [], actions.choose);
  if (filled >= 0 && document.activeElement === document.body) ($("blanks").querySelectorAll("input")[filled] ?? $("copy")).focus();
}

function drawKeywords({ model, keywords, edited, predicted, threshold, reply, isConfirmed }, actions) {
  $("confirming").hidden = !model.known_keywords.length;
  $("keyword-part").hidden = !model.known_keywords.length || model.decides_findings;
  const source = edited ? "expert" : keywords.length ? "predicted" : reply && !reply.abstained && "none";
  $("keyword-source").textContent = source ? text(source) : "";
  $("confirm").checked = isConfirmed;
  refill($("known"), model.known_keywords, () => model.known_keywords.map((keyword) => new Option("", keyword)));
  $("threshold").value = $("threshold-value").textContent = threshold ?? model.threshold;
  refill($("chips"), [keywords, predicted], () => keywords.map((keyword) => {
    const probability = predicted.find((each) => each.keyword === keyword)?.probability;
    return element(
      "li", { keyword }, keyword,
      probability === undefined ? "" : element("small", {}, percent(probability)),
      removeButton(keyword, () => actions.removeKeyword(keyword)),
    );
  }));
}

/** What is wrong with these images stands apart from what is always true of the model. */
function drawWarnings({ reply, refusal }) {
  const warnings = refusal ? [[refusal.code, refusalText(refusal)]] : reply ? warningsOf(reply) : [];
  const items = (alarming) => warnings
    .filter(([code]) => ALARMS.includes(code) === alarming)
    .map(([, sentence]) => element("li", {}, sentence));
  refill($("warnings"), warnings, () => items(false));
  refill($("alarms"), warnings, () => items(true));
  $("stop").hidden = !$("alarms").children.length;
  $("anyway").hidden = !(refusal || reply?.abstained);
}

function drawDraft({ model, images, reply, base, imagesChanged, textIsEdited, savesCorrections, saving }) {
  const hasText = reply?.report != null;
  $("triage").replaceChildren(triageMark(reply?.triage));
  $("written-by").textContent = reply ? nameOf(reply.model) : "";
  $("editor").hidden = !(hasText || textIsEdited);
  const isNewer = hasText && reply.text !== base?.text && reply.text !== $("report").value;
  $("kept").hidden = !(textIsEdited && (isNewer || !hasText));
  $("use-draft").hidden = !(textIsEdited && hasText);
  $("saving").hidden = !savesCorrections || (model.writes_reports ? $("editor").hidden : !reply || reply.abstained);
  $("save").disabled = saving || !images.length;
  $("latest").hidden = imagesChanged || !isNewer;
  $("latest").textContent = reply?.text ?? "";
}
