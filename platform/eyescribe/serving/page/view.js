// Draws the state. Text enters the page only as text nodes, never as markup.
import { refusalText, text, translatePage, warningsOf } from "./texts.js";

const ARTERIES = ["oa", "cra", "pca"], INDICES = ["psv", "edv", "ri"];
const HEAT = [255, 150, 0], MOST_OPACITY = 0.7;
const ALARMS = ["unfamiliar_images", "withheld", "many_images"];

export const $ = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const nameOf = ({ name, version }) => (version ? text("version", name, version) : name);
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

/** Fills a node again only if `from` has changed, so that typing elsewhere moves no focus. */
function refill(node, from, children) {
  const key = JSON.stringify([document.documentElement.lang, from]);
  if (node.key !== key) node.replaceChildren(...children());
  node.key = key;
}

export function draw(state, actions) {
  const { models, model, images, reply } = state;
  translatePage();
  $("error").textContent = state.error?.() ?? "";
  $("done").textContent = (state.done ?? []).map((key) => text(key)).join(" ");
  $("done").classList.toggle("busy", state.saving);
  $("sign-in").hidden = !state.needsToken;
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
  drawKeywords(state, actions);
  $("flow-part").hidden = !model.reads_flow;
  $("write").textContent = text(reply ? "writeAgain" : "write");
  $("write").disabled = !images.length;
  $("status").textContent = state.writing ? text("writing") : state.outdated ? text("outdated") : "";
  $("status").classList.toggle("busy", state.writing);
  $("draft").hidden = !(reply || state.refusal || state.textIsEdited);
  drawWarnings(state);
  drawDraft(state);
  showAttention(null);
}

function drawKeywords({ model, keywords, edited, predicted, threshold, reply, isConfirmed }, actions) {
  $("keyword-part").hidden = $("confirming").hidden = !model.known_keywords.length;
  const source = edited ? "expert" : keywords.length ? "predicted" : reply && !reply.abstained && "none";
  $("keyword-source").textContent = source ? text(source) : "";
  $("confirm").checked = isConfirmed;
  refill($("known"), model.known_keywords, () => model.known_keywords.map((keyword) => new Option("", keyword)));
  $("threshold").value = $("threshold-value").textContent = threshold ?? model.threshold;
  refill($("chips"), [keywords, predicted], () => keywords.map((keyword) => {
    const probability = predicted.find((each) => each.keyword === keyword)?.probability;
    return element(
      "li", { keyword }, keyword,
      probability === undefined ? "" : element("small", {}, `${Math.round(100 * probability)}%`),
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
  $("written-by").textContent = reply ? nameOf(reply.model) : "";
  $("editor").hidden = !(hasText || textIsEdited);
  const isNewer = hasText && reply.report !== base?.report && reply.report !== $("report").value;
  $("kept").hidden = !(textIsEdited && (isNewer || !hasText));
  $("use-draft").hidden = !(textIsEdited && hasText);
  $("saving").hidden = !savesCorrections || (model.writes_reports ? $("editor").hidden : !reply || reply.abstained);
  $("save").disabled = saving || !images.length;
  $("attention").hidden = imagesChanged || !hasText || !(reply.explanation || isNewer);
  refill($("words"), [reply?.report, reply?.explanation], () => (hasText ? wordsOf(reply) : []));
}

function wordsOf({ report, explanation }) {
  if (!explanation) return [report];
  const characters = [...report], words = explanation.words; // `start` counts code points
  return words.flatMap((word, n) => {
    const end = word.start + [...word.word].length;
    const span = element("span", { word }, characters.slice(word.start, end).join(""));
    span.onpointerenter = () => showAttention(word, span);
    span.onpointerleave = () => showAttention(null);
    return [span, characters.slice(end, words[n + 1]?.start).join("")];
  });
}

// The draft is one tab stop, and the arrow keys go through its words.
$("words").onkeydown = (event) => {
  const spans = [...$("words").children], now = spans.findIndex((span) => span.matches(".shown"));
  const next = { ArrowRight: now + 1, ArrowLeft: now - 1, Home: 0, End: spans.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  if (spans[next]) showAttention(spans[next].word, spans[next]);
};
$("words").onblur = () => showAttention(null);

function showAttention(word, span) {
  for (const other of $("words").children) other.classList.toggle("shown", other === span);
  // One scale for all of a record's images, so that one which the model ignored stays dark.
  const peak = word?.patches?.flat(2).reduce((a, b) => Math.max(a, b));
  $("images").querySelectorAll("canvas").forEach((canvas, n) => {
    const grid = word?.patches?.[n] ?? [[0]];
    canvas.width = canvas.height = grid.length; // the browser smooths it as it scales it up
    const pixels = grid.flat().flatMap((weight) => [...HEAT, (255 * MOST_OPACITY * weight) / (peak || 1)]);
    canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), grid.length), 0, 0);
  });
  const shade = (node, weight) => node.style.setProperty("--attention", MOST_OPACITY * (weight ?? 0));
  for (const chip of $("chips").children) shade(chip, word?.keywords[chip.keyword]);
  for (const artery of ARTERIES) shade($(artery), word?.arteries[artery]);
}
