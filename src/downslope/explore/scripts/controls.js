// The controls choose one of the recorded runs and an epoch in it.
"use strict";

const EPOCH_MILLISECONDS = 250;
const [choices, rateSlider, epochSlider, playButton] = ["choices", "rate", "epoch", "play"].map(byId);

// What was asked for last, which outlives a visit to a run that lacks it.
const wanted = { rate: 0.1, epoch: 0 };
let timer = null;

function chosen() {
  const [solverName, rule, scale] = ["solver", "rule", "scale"].map((n) => choices.elements[n].value);
  const scaling = DATA.scalings[scale];
  const solver = scaling.solvers[solverName];
  return { solverName, solver, rule, scaling, isScaled: scale === "on", ...solver.rules[rule] };
}

/** The wanted rate's nearest neighbour, or a moderate rate if none is near. */
function placeOfRate(runs) {
  const distances = runs.map((run) => Math.abs(Math.log(run.rate / wanted.rate)));
  const least = Math.min(...distances);
  return least < 1 ? distances.indexOf(least) : Math.floor(runs.length / 2);
}

function show() {
  const choice = chosen();
  const place = placeOfRate(choice.runs);
  const run = unpack(choice.runs[place]);
  const epoch = Math.min(wanted.epoch, run.length);
  const step = Math.min(epoch, run.length - 1);
  const firstRows = choice.solver.firstRows[step] ?? choice.solver.firstRows[0];
  const scene = { ...choice, run, epoch, step, firstRows };

  showRate(scene, place);
  Object.assign(epochSlider, { max: run.length, value: epoch });
  byId("epoch-now").textContent = `${epoch} of ${run.length}`;
  const sentence = verdict(run);
  // A screen reader would repeat it at every epoch.
  if (byId("verdict").textContent !== sentence) byId("verdict").textContent = sentence;
  byId("verdict").classList.toggle("bad", run.diverged);
  for (const part of [drawLine, drawContours, drawLoss, writeArithmetic]) part(scene);
}

function showRate({ runs, run, limit, solverName }, place) {
  Object.assign(rateSlider, { max: runs.length - 1, value: place });
  byId("rate-now").textContent = shown(run.rate);
  const isAbove = limit !== null && run.rate > limit;
  const spoken = `${shown(run.rate)}${isAbove ? ", above the stability limit" : ""}`;
  rateSlider.setAttribute("aria-valuetext", spoken);
  const track = byId("rate-track");
  track.classList.toggle("unlimited", limit === null);
  if (limit === null) {
    byId("limit").textContent = "No stability limit: this rule bounds its steps";
    return;
  }
  const above = runs.findIndex(({ rate }) => rate > limit);
  track.style.setProperty("--limit", (above - 0.5) / (runs.length - 1));
  byId("limit").textContent =
    solverName === "batch"
      ? `stability limit ${shown(limit, 3)}`
      : `stability limit, roughly ${shown(limit, 2)}`;
}

function setPlaying(isPlaying) {
  clearInterval(timer);
  timer = isPlaying ? setInterval(advance, EPOCH_MILLISECONDS) : null;
  playButton.textContent = isPlaying ? "Pause" : "Play";
}

const isAtEnd = () => epochSlider.value === epochSlider.max;

function advance() {
  wanted.epoch = epochSlider.valueAsNumber + 1;
  show();
  if (isAtEnd()) setPlaying(false);
}

playButton.addEventListener("click", () => {
  if (timer === null && isAtEnd()) wanted.epoch = 0;
  setPlaying(timer === null);
  show();
});
epochSlider.addEventListener("input", () => {
  wanted.epoch = epochSlider.valueAsNumber;
  setPlaying(false);
  show();
});
choices.addEventListener("input", ({ target }) => {
  if (target === rateSlider) wanted.rate = chosen().runs[rateSlider.valueAsNumber].rate;
  show();
});
choices.addEventListener("submit", (event) => event.preventDefault());
addEventListener("resize", show);
const isExactFit = DATA.best.loss < 1e-20 * DATA.targetVariance;
byId("least-loss").textContent = shown(isExactFit ? 0 : DATA.best.loss);
byId("best-line").textContent = `${shown(DATA.best.slope)} x ${plus(DATA.best.intercept)}`;
show();
