// A draft's statements, as both pages offer them: a list to choose from for each topic.
import { text } from "./texts.js";
import { element, percent, refill } from "./elements.js";

const byTopic = (statements) => Map.groupBy(statements, ({ topic }) => topic);
const isHeld = ({ stated, offered }) => stated || offered;

/** The blank that stands for a topic which is left to the clinician. */
export const isBlankOf = (blank, topic) => [`[check: ${topic}]`, `[待填：${topic}]`, `[${topic}]`].includes(blank);

/** The topics of the draft come first. `choose` gets a topic and a text, which is empty for none. */
export function drawStatements(node, statements, choose, disabled = false) {
  const topics = [...byTopic(statements)];
  const row = ([topic, own]) => {
    const stated = own.find((one) => one.stated), open = own.some((one) => one.offered);
    const label = (one) => (one.basis === "image" ? `${percent(one.probability)} · ${one.text}` : one.text);
    // The list is drawn again after a choice, so that it never shows one that was not taken.
    const list = element(
      "select", { ariaLabel: topic, disabled, onchange: () => ((node.key = null), choose(topic, list.value)) },
      ...(open ? [element("option", { disabled: true, selected: true }, text("leftToYou"))] : []),
      new Option(text("notStated"), "", false, !open && !stated),
      ...own.map((one) => new Option(label(one), one.text, false, one === stated)),
    );
    const mark = open ? element("mark", {}, text("notJudged")) : "";
    return element("li", { topic, finding: (stated ?? own[0]).text }, element("span", {}, topic, " ", mark), list);
  };
  const focused = node.contains(document.activeElement) && document.activeElement.ariaLabel;
  const wasOpen = Boolean(node.querySelector("details")?.open);
  node.hidden = !topics.length;
  refill(node, [statements, disabled], () => {
    const [held, others] = [true, false].map((wanted) => topics.filter(([, own]) => own.some(isHeld) === wanted));
    const more = element(
      "details", { open: wasOpen, hidden: !others.length },
      element("summary", {}, text("otherTopics", others.length)), element("ul", { className: "topics" }, ...others.map(row)),
    );
    return [element("h2", {}, text("statements")), element("ul", { className: "topics" }, ...held.map(row)), more];
  });
  if (focused) [...node.querySelectorAll("select")].find((list) => list.ariaLabel === focused)?.focus();
}

/** The text with a statement in place of its topic's blank, if it has that blank. */
export function withStatement(report, blanks, { topic, text: statement }) {
  const blank = blanks.find((one) => isBlankOf(one[0], topic));
  return blank && statement ? report.slice(0, blank.index) + statement + report.slice(blank.index + blank[0].length) : report;
}
