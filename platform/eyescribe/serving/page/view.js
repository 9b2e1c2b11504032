// Draws the state. Text enters the page only as text nodes, never as markup.
import { text, translatePage, warningsOf } from "./texts.js";

const ARTERIES = ["oa", "cra", "pca"], INDICES = ["psv", "edv", "ri"];
const HEAT = [255, 150, 0], MOST_OPACITY = 0.7;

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

export function draw(state, actions) {
  const { models, model, images, reply } = state;
  translatePage();
  $("error").textContent = state.error?.() ?? "";
  $("done").textContent = state.done ? text(state.done) : "";
  $("sign-in").hidden = !state.needsToken;
  $("model").replaceChildren(...models.map((each) => new Option(nameOf(each), each.name, false, each === model)));
  document.querySelector("main").hidden = !model;
  if (!model) return;

  $("images").replaceChildren(...images.map((image, n) => element(
    "figure", {},
    element("img", { src: image.preview, alt: text("image", n + 1) }),
    element("canvas"),
    element("figcaption", {}, `${n + 1}`),
    removeButton(text("image", n + 1), () => actions.removeImage(image)),
  )));
  drawKeywords(state, actions);
  $("flow-part").hidden = !model.reads_flow;
  $("write").textContent = text(reply ? "writeAgain" : "write");
  $("write").disabled = !images.length;
  $("status").textContent = state.writing ? text("writing") : reply && state.outdated ? text("outdated") : "";
  $("draft").hidden = !reply;
  if (reply) drawDraft(state);
  showAttention(null);
}

function drawKeywords({ model, keywords, edited, predicted, threshold }, actions) {
  $("keyword-part").hidden = !model.known_keywords.length;
  $("keyword-source").textContent = keywords.length ? text(edited ? "expert" : "predicted") : "";
  $("known").replaceChildren(...model.known_keywords.map((keyword) => new Option("", keyword)));
  $("threshold").value = $("threshold-value").textContent = threshold ?? model.threshold;
  $("chips").replaceChildren(...keywords.map((keyword) => {
    const probability = predicted.find((each) => each.keyword === keyword)?.probability;
    return element(
      "li", { keyword }, keyword,
      probability === undefined ? "" : element("small", {}, `${Math.round(100 * probability)}%`),
      removeButton(keyword, () => actions.removeKeyword(keyword)),
    );
  }));
}

function drawDraft({ reply, imagesChanged, savesCorrections }) {
  $("written-by").textContent = nameOf(reply.model);
  $("warnings").replaceChildren(...warningsOf(reply).map((warning) => element("li", {}, warning)));
  $("editor").hidden = reply.report === null;
  $("saving").hidden = !savesCorrections;
  // A report must not be stored with, or its maps drawn on, images that it was not written for.
  $("save").disabled = imagesChanged;
  $("attention").hidden = imagesChanged || !reply.explanation;
  if (!reply.explanation) return;

  const characters = [...reply.report]; // `start` counts code points
  const words = reply.explanation.words;
  $("words").replaceChildren(...words.flatMap((word, n) => {
    const end = word.start + [...word.word].length;
    const span = element("span", { tabIndex: 0 }, characters.slice(word.start, end).join(""));
    span.onpointerenter = span.onfocus = () => showAttention(word, span);
    span.onpointerleave = span.onblur = () => showAttention(null);
    return [span, characters.slice(end, words[n + 1]?.start).join("")];
  }));
}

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
