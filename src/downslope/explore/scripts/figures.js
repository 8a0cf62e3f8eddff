// The three figures. Each shows the scene's run at its epoch.
"use strict";

function padded(values, share) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  return [low - share * (high - low), high + share * (high - low)];
}

/** The column as descent sees it. */
const column = (scaling, x) => (x - scaling.shift) * scaling.factor;
const predicted = (scaling, [w, b], x) => w * column(scaling, x) + b;

/** Zero is kept in view, since the line starts there, unless that would flatten the points. */
function targetRange() {
  const [low, high] = padded(DATA.y, 0);
  const isNearZero = Math.max(low, -high) < 3 * (high - low);
  return padded(isNearZero ? [low, high, 0] : [low, high], 0.08);
}

function drawLine({ scaling, run, epoch, firstRows }) {
  const chart = new Chart(byId("line"), padded(DATA.x, 0.06), targetRange());
  const position = run.positions[epoch];
  const ends = (line) => chart.xRange.map((x) => [x, predicted(scaling, line, x)]);
  const isCrowded = DATA.x.length > 50;
  const chosen = firstRows.length < DATA.x.length ? firstRows : [];
  DATA.x.forEach((x, row) => {
    const [point, isChosen] = [[x, DATA.y[row]], chosen.includes(row)];
    if (isChosen || !isCrowded) chart.line("error", [point, [x, predicted(scaling, position, x)]]);
    chart.dot(isChosen ? "row chosen" : "row", point, isCrowded && !isChosen ? 0.2 : 0.33);
  });
  chart.line("best", ends(scaling.best));
  chart.line("fitted", ends(position));
  const heights = ends(position).map(([, y]) => y);
  if (!(Math.max(...heights) > chart.yRange[0] && Math.min(...heights) < chart.yRange[1])) {
    chart.warn("The line is off the chart");
  }
  const slope = position[0] * scaling.factor;
  const intercept = position[1] - slope * scaling.shift;
  byId("line-now").textContent = `ŷ = ${shown(slope)} x ${plus(intercept)}`;
  byId("chosen-key").hidden = !chosen.length;
}

function drawContours({ scaling, isScaled, run, epoch }) {
  const chart = new Chart(byId("contours"), ...scaling.view, { square: isScaled });
  const fromShares = (shares) =>
    scaling.view.map(([low, high], axis) => low + shares[axis] * (high - low));
  for (const contour of scaling.contours) chart.line("contour", contour.map(fromShares), "polygon");
  drawPath(chart, run.positions, epoch, "The path has left the chart");
  chart.cross("lowest", scaling.best);
  const [w, b] = run.positions[epoch];
  byId("contours-now").textContent = `w = ${shown(w)}, b = ${shown(b)}`;
  byId("slope-name").textContent = isScaled ? "slope w, of the scaled column" : "slope w";
}

function drawLoss({ run, epoch }) {
  // The axis stays put from run to run, unless there is an explosion to show.
  const top = run.diverged ? Math.max(...run.losses.filter(Number.isFinite)) : run.losses[0];
  // An exact fit has a least loss of 0, which a log scale cannot hold.
  const floor = Math.max(DATA.best.loss, 1e-8 * DATA.targetVariance);
  const [low, high] = [Math.log10(floor), Math.log10(Math.max(top, floor))];
  const margin = Math.max(0.06 * (high - low), 0.1);
  const range = [low - margin, high + Math.max(margin, 0.7)];
  const chart = new Chart(byId("loss"), [0, DATA.epochs], range, { ticks: powerTicks });
  const points = run.losses.map((loss, at) => [at, Math.log10(Math.max(loss, 1e-300))]);
  if (DATA.best.loss === floor) chart.line("best", chart.xRange.map((x) => [x, low]));
  byId("least-key").classList.toggle("dashed", DATA.best.loss === floor);
  const side = run.losses[epoch] < floor ? "below" : "above";
  drawPath(chart, points, epoch, `The loss is ${side} the chart`);
  byId("loss-now").textContent = shown(run.losses[epoch]);
}

function drawPath(chart, points, epoch, ifOutside) {
  chart.line("ahead", points.slice(epoch));
  chart.line("trodden", points.slice(0, epoch + 1));
  for (const point of points.slice(0, epoch)) chart.dot("passed", point, 0.2);
  chart.dot("here", points[epoch], 0.5);
  if (!chart.holds(points[epoch])) chart.warn(ifOutside);
}

/** How the whole run goes, in a sentence. */
function verdict(run) {
  if (run.diverged) return "This run diverges: its steps overshoot, and the loss grows.";
  const least = DATA.best.loss;
  const goal = Math.max(1.01 * least, 1e-6 * DATA.targetVariance);
  const settled = run.losses.findLastIndex((loss) => !(loss <= goal)) + 1;
  // A run that bounces may land near the best line just as it ends.
  const rises = run.losses.filter((loss, at) => loss > 1.0001 * run.losses[at - 1]).length;
  if (settled <= run.length - (rises ? 5 : 0)) {
    const where = goal === 1.01 * least ? "within 1% of the least loss" : "on the best line";
    return `This run settles ${where} after ${counted(settled, "epoch")}.`;
  }
  const end = shown(run.losses.at(-1));
  return rises
    ? `This run bounces: the loss rises in ${rises} of ${run.length} epochs, and ends at ${end}.`
    : `This run is slow: after ${run.length} epochs the loss is still ${end}.`;
}
