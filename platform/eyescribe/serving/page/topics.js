// What the model decided, to be changed by the clinician: statements, or for a decoder findings.
import { element, percent, refill } from "./elements.js";
import { text } from "./texts.js";

const LIKELIEST = 6;

/**
 * `view` has `statements`, `findings`, `ticks`, `evidence`, the `pinned` map and `isLocked`.
 * `on` has `choose`, `tick`, `point` and `pin`.
 */
export function drawTopics(node, view, on) {
  const { statements, findings, ticks, evidence, pinned, isLocked } = view;
  const wasOpen = Boolean(node.querySelector("details")?.open);
  // A control is drawn again after its use, so that it never shows a choice that was not taken.
  const used = (act) => (event) => ((node.key = null), act(event.target));

  function row(name, map, ...cells) {
    const isPinned = Boolean(map) && map === pinned;
    const where = { type: "button", name: `where ${name}`, ariaLabel: text("where", name), title: text("where", name), ariaPressed: isPinned, tabIndex: -1, onclick: () => on.pin(map) };
    const node = element("li", { topic: name, onpointerenter: ({ pointerType }) => pointerType === "mouse" && on.point(map), onpointerleave: () => on.point(null) }, ...cells, map ? element("button.where", where, "◎") : element("span"));
    Object.assign(node.querySelector("select, input"), { name, disabled: isLocked, onfocus: () => on.point(map), onblur: () => on.point(null) });
    return node;
  }

  function topicRow([topic, own]) {
    const stated = own.find((one) => one.stated), isOpen = own.some((one) => one.offered);
    const label = (one) => (one.basis === "image" ? `${percent(one.probability)} · ${one.text}` : one.text);
    const list = element(
      "select", { ariaLabel: topic, onchange: used(({ value }) => on.choose({ [topic]: value })) },
      isOpen && element("option", { disabled: true, selected: true }, text("leftToYou")),
      new Option(text("notStated"), "", false, !isOpen && !stated),
      ...own.map((one) => new Option(label(one), one.text, false, one === stated)),
    );
    const maps = evidence.filter((one) => one.topic === topic);
    const name = element("span", {}, topic, " ", isOpen && element("mark", {}, text("notJudged")));
    return row(topic, maps.find((one) => one.finding === stated?.text) ?? maps[0], name, list);
  }

  function findingRow(one) {
    const box = element("input", { type: "checkbox", checked: ticks?.includes(one.finding) ?? one.stated, onchange: used(({ checked }) => on.tick(one, checked)) });
    const chance = element("span.chance", {}, one.check && element("mark", {}, text("check")), element("meter", { value: one.probability, ariaHidden: true }), element("small", {}, percent(one.probability)));
    return row(one.finding, evidence.find((map) => !map.topic && map.finding === one.finding), element("label", {}, box, one.finding), chance);
  }

  const [items, rowOf, isNotable, keys] = statements.length
    ? [[...Map.groupBy(statements, ({ topic }) => topic)], topicRow, ([, own]) => own.some((one) => one.stated || one.offered), ["statements", "otherTopics"]]
    : [findings, findingRow, (one, n) => n < LIKELIEST || one.check || one.stated, ["findings", "otherFindings"]];
  node.hidden = !items.length;
  refill(node, [statements, findings, ticks, evidence.map((one) => one.peak), evidence.indexOf(pinned), isLocked], () => {
    const others = items.filter((item, n) => !isNotable(item, n));
    const list = (own) => element(`ul.${keys[0]}`, {}, ...own.map(rowOf));
    return [
      element("h3", {}, text(keys[0])), list(items.filter(isNotable)),
      others.length && element("details", { open: wasOpen }, element("summary", {}, text(keys[1], others.length)), list(others)),
    ];
  });
}
