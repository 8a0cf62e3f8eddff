// One step, written out. Gradients, velocities and new positions are read from the recorded run.
"use strict";

const MOST_ROWS_SHOWN = 5;
const ROWS_SHOWN_OF_MANY = 3;

/** Each rule as formulas, and the same formulas with one parameter's numbers put in. */
const RULES = {
  plain: {
    formulas: ["θ ← θ − η·g"],
    worked: (n) => [moved(n, `${n.rate} × ${n.g}`)],
  },
  momentum: {
    formulas: ["v ← β·v + g", "θ ← θ − η·v"],
    worked: (n) => [velocity(n, n.g), moved(n, `${n.rate} × ${n.v}`)],
  },
  nesterov: {
    formulas: ["v ← β·v + g", "θ ← θ − η·(g + β·v)"],
    worked: (n) => [velocity(n, n.g), moved(n, `${n.rate} × (${n.g} + ${n.beta} × ${n.v})`)],
  },
  adagrad: {
    formulas: ["s ← s + g²", "θ ← θ − η·g / √s"],
    worked: (n) => [
      ["s", `${n.oldS} + ${n.g}²`, n.newS],
      moved(n, `${n.rate} × ${n.g} / √${n.s}`),
    ],
  },
  rmsprop: {
    formulas: ["s ← ρ·s + (1 − ρ)·g²", "θ ← θ − η·g / √s"],
    worked: (n) => [squares(n), moved(n, `${n.rate} × ${n.g} / √${n.s}`)],
  },
  adam: {
    formulas: [
      "v ← β·v + (1 − β)·g",
      "s ← ρ·s + (1 − ρ)·g²",
      "θ ← θ − η·(v / (1 − βᵗ)) / √(s / (1 − ρᵗ))",
    ],
    worked: (n) => [
      velocity(n, `${shown(1 - n.beta)} × ${n.g}`),
      squares(n),
      moved(n, `${n.rate} × (${n.v} / ${n.warmV}) / √(${n.s} / ${n.warmS})`),
    ],
  },
};
const moved = (n, step) => [n.name, `${n.old} − ${step}`, n.new];
const velocity = (n, push) => ["v", `${n.beta} × ${n.oldV} + ${push}`, n.newV];
const squares = (n) => ["s", `${n.rho} × ${n.oldS} + ${shown(1 - n.rho)} × ${n.g}²`, n.newS];

function writeArithmetic(scene) {
  const { run, epoch, step, firstRows, isScaled, scaling } = scene;
  const steps = Math.ceil(DATA.x.length / firstRows.length);
  const which = steps > 1 ? `the first of the ${steps} steps` : "the step";
  const title = `${step < epoch ? "Last" : "Next"}: ${which} from epoch ${step} to ${step + 1}`;
  byId("step-title").textContent = title;
  const x = isScaled ? "z" : "x";
  byId("prediction").textContent =
    `ŷ = w·${x} + b` +
    (isScaled ? `, where z = (x ${plus(-scaling.shift)}) / ${shown(1 / scaling.factor)}` : "");
  writeErrors(scene, x);

  const [count, gradient] = [firstRows.length, run.gradients[step]];
  byId("gradient").replaceChildren(
    ...[`Σ error·${x}`, "Σ error"].map((sum, j) =>
      worked(`g for ${"wb"[j]} = 2/n · ${sum}`, [
        ["g", `2/${count} × ${operand((gradient[j] * count) / 2)}`, gradient[j]],
      ]),
    ),
  );
  const rule = RULES[scene.rule];
  const formulas = rule.formulas.map((text, i, all) => text + (i < all.length - 1 ? "," : ""));
  byId("formulas").replaceChildren(...formulas.map((text) => element("span", text)));
  byId("update").replaceChildren(
    ...[0, 1].map((j) => worked("", rule.worked(numbersOf(scene, j, step * steps + 1)))),
  );
  const [w, b] = run.positions[step + 1];
  byId("rest").textContent =
    steps > 1 ? `After the epoch's other steps, w = ${shown(w)} and b = ${shown(b)}.` : "";
}

/** Parameter j's numbers at the run's t-th update. */
function numbersOf({ run, step, rule }, j, t) {
  const { momentum: beta, smoothing: rho } = DATA.rules[rule];
  const [newV, newS] = [run.velocities[step]?.[j] ?? 0, run.squares[step]?.[j] ?? 0];
  return {
    name: "wb"[j],
    rate: shown(run.rate),
    beta,
    rho,
    warmV: shown(1 - beta ** t),
    warmS: shown(1 - rho ** t),
    g: operand(run.gradients[step][j]),
    old: shown(run.positions[step][j]),
    oldV: operand(run.oldVelocities[step]?.[j] ?? 0),
    oldS: shown(run.oldSquares[step]?.[j] ?? 0),
    v: operand(newV),
    s: shown(newS),
    new: run.stepped[step][j],
    newV,
    newS,
  };
}

function worked(heading, lines) {
  const written = lines.map(([name, sum, result]) =>
    element("li", element("i", name), ` = ${sum} =\u00a0`, element("b", shown(result))),
  );
  return element("div", ...(heading ? [element("p", heading)] : []), element("ul", ...written));
}

function writeErrors({ run, step, firstRows, scaling }, x) {
  const position = run.positions[step];
  const line = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  const listed =
    firstRows.length > MOST_ROWS_SHOWN ? firstRows.slice(0, ROWS_SHOWN_OF_MANY) : firstRows;
  const lines = listed.map((row) => {
    const [z, y] = [column(scaling, DATA.x[row]), DATA.y[row]];
    const guess = predicted(scaling, position, DATA.x[row]);
    // Anything smaller is the rounding of the recorded position.
    const error = Math.abs(guess - y) < 1e-5 * Math.abs(y) ? 0 : guess - y;
    return line("td", [`${row + 1}`, ...[z, guess, y, error, error * z].map((v) => shown(v))]);
  });
  if (listed.length < firstRows.length) {
    const more = element("td", `and ${firstRows.length - listed.length} more`);
    lines.push(element("tr", Object.assign(more, { colSpan: 6, className: "muted" })));
  }
  const sums = run.gradients[step].map((g) => shown((g * firstRows.length) / 2));
  byId("errors").replaceChildren(
    element("thead", line("th", ["point", x, "ŷ", "y", "error", `error·${x}`])),
    element("tbody", ...lines),
    element("tfoot", line("td", ["Σ", "", "", "", sums[1], sums[0]])),
  );
}
