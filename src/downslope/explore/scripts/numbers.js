// The embedded runs, and how their numbers are read and shown.
"use strict";

const DATA = JSON.parse(document.getElementById("runs").textContent);
const byId = (id) => document.getElementById(id);

/** A recorded run, with its lists as numbers and its pairs as [slope, intercept]. */
function unpack(run) {
  const list = (text) => (text ? text.split(" ").map(Number) : []);
  const pairs = (text) => {
    const flat = list(text);
    return Array.from({ length: flat.length / 2 }, (_, i) => flat.slice(2 * i, 2 * i + 2));
  };
  // Where an epoch is one step, what it starts from is what the one before ended with.
  const before = (own, after) => (own ? pairs(own) : [[0, 0], ...pairs(after)]);
  const positions = pairs(run.positions);
  return {
    rate: run.rate,
    diverged: run.diverged,
    length: positions.length - 1,
    positions,
    losses: list(run.losses),
    gradients: pairs(run.gradients),
    velocities: pairs(run.velocities),
    squares: pairs(run.squares),
    oldVelocities: before(run.oldVelocities, run.velocities),
    oldSquares: before(run.oldSquares, run.squares),
    stepped: run.stepped ? pairs(run.stepped) : positions.slice(1),
  };
}

function shown(value, digits = 4) {
  if (!Number.isFinite(value)) return "too large";
  const size = Math.abs(value);
  const text =
    size !== 0 && (size < 1e-4 || size >= 10 ** Math.max(digits, 7))
      ? value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e")
      : (value || 0).toLocaleString("en-US", { maximumSignificantDigits: digits });
  return text.replaceAll("-", "−");
}

/** As it stands after an operator. */
const operand = (value) => (value < 0 ? `(${shown(value)})` : shown(value));
const plus = (value, digits) => `${value < 0 ? "−" : "+"} ${shown(Math.abs(value), digits)}`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** An element. Text goes in as text, never as markup. */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}
