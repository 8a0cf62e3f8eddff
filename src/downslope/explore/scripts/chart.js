// Axes and marks in SVG, drawn at the size that the figure has on the screen.
"use strict";

// Browsers draw lines that end much further out than this in the wrong place.
const FARTHEST = 1e5;

function add(parent, tag, attributes, text = "") {
  const made = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return parent.appendChild(made);
}

/** At most about `most` round values in a range, as [value, label]. */
function evenTicks([low, high], most) {
  const least = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((multiple) => multiple * power >= least);
  const size = Math.max(Math.abs(low), Math.abs(high));
  const digits = Math.min(17, Math.max(1, Math.ceil(Math.log10(size / step)) + 1));
  const first = Math.ceil(low / step);
  const values = Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => first + i);
  return values.map((i) => [i * step, shown(i * step, digits)]);
}

/** The same for an axis that holds logarithms. */
function powerTicks([low, high], most) {
  const every = Math.ceil((high - low) / most);
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power++) {
    for (const digit of high - low < 2 ? [1, 2, 5] : [1]) {
      const place = power + Math.log10(digit);
      if (power % every === 0 && place >= low && place <= high) {
        ticks.push([place, shown(10 ** place, 1)]);
      }
    }
  }
  return ticks;
}

class Chart {
  /** With `square`, the range of x is changed so that a unit is as long on both axes. */
  constructor(svg, xRange, yRange, { ticks = evenTicks, square = false } = {}) {
    svg.replaceChildren();
    const { width, height } = svg.getBoundingClientRect();
    const em = (this.em = parseFloat(getComputedStyle(svg).fontSize));
    const longest = (found) => 0.62 * em * Math.max(1, ...found.map(([, label]) => label.length));
    const top = 0.6 * em;
    this.height = Math.max(1, height - top - 1.7 * em);
    const yTicks = ticks(yRange, Math.max(3, this.height / (2.8 * em)));
    const left = longest(yTicks) + 0.6 * em;
    this.width = Math.max(1, width - left - 0.8 * em);
    if (square) {
      const middle = (xRange[0] + xRange[1]) / 2;
      const half = ((yRange[1] - yRange[0]) * this.width) / this.height / 2;
      xRange = [middle - half, middle + half];
    }
    Object.assign(this, { xRange, yRange });

    const axes = add(svg, "g", { transform: `translate(${left} ${top})` });
    for (const [value, label] of yTicks) {
      const y = this.place([xRange[0], value])[1];
      add(axes, "line", { class: "grid", x2: this.width, y1: y, y2: y });
      add(axes, "text", { class: "tick", x: -0.4 * em, y: y + em / 3, "text-anchor": "end" }, label);
    }
    const room = longest(evenTicks(xRange, 6)) + 1.5 * em;
    for (const [value, label] of evenTicks(xRange, Math.max(2.5, Math.min(8, this.width / room)))) {
      const x = this.place([value, yRange[0]])[0];
      add(axes, "line", { class: "grid", x1: x, x2: x, y2: this.height });
      const half = longest([[value, label]]) / 2;
      if (x + half > width - left || x - half < -left) continue;
      const y = this.height + 1.3 * em;
      add(axes, "text", { class: "tick", x, y, "text-anchor": "middle" }, label);
    }
    add(axes, "rect", { class: "frame", width: this.width, height: this.height });
    // An inner svg cuts off whatever leaves it.
    this.area = add(axes, "svg", { width: this.width, height: this.height });
    this.marks = add(axes, "g", {});
  }

  place([x, y]) {
    const share = (value, [low, high]) => (value - low) / (high - low);
    const pixels = [share(x, this.xRange) * this.width, (1 - share(y, this.yRange)) * this.height];
    const shrink = Math.max(1, Math.hypot(...pixels) / FARTHEST);
    return pixels.map((pixel) => pixel / shrink);
  }

  /** Whether the point is in view. One that overflowed is not. */
  holds(point) {
    const [x, y] = this.place(point);
    return x > -0.5 && x < this.width + 0.5 && y > -0.5 && y < this.height + 0.5;
  }

  line(kind, points, tag = "polyline") {
    const pixels = points.map((point) => this.place(point)).filter((p) => p.every(Number.isFinite));
    add(this.area, tag, { class: kind, points: pixels.join(" ") });
  }

  dot(kind, point, ems) {
    if (!this.holds(point)) return;
    const [cx, cy] = this.place(point);
    add(this.marks, "circle", { class: kind, cx, cy, r: ems * this.em });
  }

  cross(kind, point) {
    const arm = 0.4 * this.em;
    const d = `M${this.place(point)} m${-arm},0 h${2 * arm} m${-arm},${-arm} v${2 * arm}`;
    add(this.marks, "path", { class: kind, d });
  }

  warn(text) {
    const place = { x: this.width / 2, y: 1.5 * this.em, "text-anchor": "middle" };
    add(this.marks, "text", { class: "warning", ...place }, text);
  }
}
