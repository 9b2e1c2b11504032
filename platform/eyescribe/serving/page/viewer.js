// One eye's images, with zoom and evidence. A volume or a loop is scrolled through slice by slice.
import { button, element, refill, setValue } from "./elements.js";
import { text } from "./texts.js";

// No lesion is cyan, so the evidence cannot be taken for exudates or blood.
const HEAT = [0, 229, 255], MOST_OPACITY = 0.6;
const SIDE_BY_SIDE = 4, ZOOMS = [1, 2, 4, 8];
export const UNEXPLAINED = "unexplained region";

/** Where to look first: at what no finding explains, or else at the likeliest finding. */
export const firstEvidence = (evidence) => evidence.find((one) => !one.is_normal);

export class Viewer {
  slice = 0;
  zoom = 1;
  frames = element("div.frames", { onwheel: (event) => this.#scroll(event) });
  slider = element("input", { type: "range", min: 0, oninput: () => this.#turnTo(Number(this.slider.value)) });
  counter = element("small.counter");
  out = button("−", () => this.#zoomBy(-1));
  in = button("+", () => this.#zoomBy(1));
  tools = element("div.tools", {}, this.slider, this.counter, this.out, this.in);
  node = element("div.viewer", {}, this.frames, this.tools);

  /** `sources` has an address for each image that has arrived. `evidence` is the map to show. */
  draw(sources, evidence, label) {
    Object.assign(this, { sources, evidence, label, slice: Math.max(0, Math.min(this.slice, sources.length - 1)) });
    const isStack = sources.length > SIDE_BY_SIDE, shown = isStack ? [this.slice] : [...sources.keys()];
    this.node.hidden = !sources.length;
    refill(this.frames, shown.length, () => shown.map(() => this.#frame()));
    shown.forEach((number, place) => {
      const frame = this.frames.children[place], image = frame.querySelector("img");
      image.alt = [label, text("image", number + 1)].filter(Boolean).join(", ");
      if (!sources[number]) image.removeAttribute("src");
      else if (image.src !== sources[number]) image.src = sources[number];
      frame.firstChild.style.width = `${100 * this.zoom}%`;
      paint(frame.querySelector("canvas"), evidence?.map[number] ?? [[0]]);
    });
    Object.assign(this.slider, { hidden: !isStack, max: sources.length - 1, ariaLabel: text("slice") });
    setValue(this.slider, this.slice);
    this.counter.textContent = isStack ? `${this.slice + 1} / ${sources.length}` : "";
    Object.assign(this.out, { ariaLabel: text("zoomOut"), disabled: this.zoom === ZOOMS[0] });
    Object.assign(this.in, { ariaLabel: text("zoomIn"), disabled: this.zoom === ZOOMS.at(-1) });
  }

  #frame() {
    const picture = element("div", {}, element("img", { draggable: false }), element("canvas"));
    const frame = element("div.frame", { tabIndex: -1 }, picture);
    frame.ondblclick = ({ clientX, clientY }) => {
      const { left, top, width, height } = picture.getBoundingClientRect();
      this.#zoomBy(this.zoom > 1 ? -ZOOMS.length : 2, [(clientX - left) / width, (clientY - top) / height]);
    };
    frame.onpointermove = ({ buttons, pointerType, movementX, movementY }) => {
      if (buttons && pointerType === "mouse") frame.scrollBy(-movementX, -movementY);
    };
    return frame;
  }

  #turnTo(slice) {
    this.slice = slice;
    this.draw(this.sources, this.evidence, this.label);
  }

  #scroll(event) {
    if (this.sources.length <= SIDE_BY_SIDE || this.zoom > 1 || event.ctrlKey) return;
    event.preventDefault();
    this.#turnTo(this.slice + Math.sign(event.deltaY));
  }

  /** The point, as fractions of an image, comes to the middle. By default the middle stays. */
  #zoomBy(steps, point) {
    const frames = [...this.frames.children];
    const middles = frames.map((one) => point ?? [(one.scrollLeft + one.clientWidth / 2) / one.scrollWidth, (one.scrollTop + one.clientHeight / 2) / one.scrollHeight]);
    this.zoom = ZOOMS[Math.max(0, Math.min(ZOOMS.indexOf(this.zoom) + steps, ZOOMS.length - 1))];
    for (const one of frames) one.style.height = this.zoom > 1 ? `${one.offsetHeight}px` : "";
    this.#turnTo(this.slice);
    frames.forEach((one, n) => one.scrollTo(middles[n][0] * one.scrollWidth - one.clientWidth / 2, middles[n][1] * one.scrollHeight - one.clientHeight / 2));
  }
}

function paint(canvas, grid) {
  canvas.width = canvas.height = grid.length; // the browser smooths it as it scales it up
  const pixels = grid.flat().flatMap((share) => [...HEAT, 255 * MOST_OPACITY * share]);
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), grid.length), 0, 0);
}
