// The page keeps the points and the settings. Every shape and figure comes from the solver, through /fit.

const MOST_POINTS = 500;
const MARKS = ["M-.065 0a.065 .065 0 1 0 .13 0a.065 .065 0 1 0 -.13 0", "M0 .09L.08 -.05L-.08 -.05Z"];
const byId = (id) => document.getElementById(id);
const page = byId("page");
const controls = byId("settings").elements;

let points = []; // Each is [x, y, class].
let dragged = null;
let isAsking = false;
let isStale = false;

// Points that fill a ring or a disc evenly, like the seeds of a sunflower.
function cluster(count, label, [x, y], outer, inner = 0) {
  return Array.from({ length: count }, (_, at) => {
    const radius = inner + (outer - inner) * Math.sqrt((at + 0.5) / count) + 0.12 * Math.sin(at * at);
    return [x + radius * Math.cos(2.4 * at), y + radius * Math.sin(2.4 * at), label];
  });
}

const PRESETS = {
  outlier: () => ["linear", [...cluster(16, 0, [-1.9, -0.9], 1.1), ...cluster(16, 1, [1.9, 0.9], 1.1), [-1.9, 0.9, 1]]],
  overlap: () => ["linear", [...cluster(100, 0, [-1.4, -0.5], 2.1), ...cluster(100, 1, [1.4, 0.5], 2.1)]],
  rings: () => ["rbf", [...cluster(30, 0, [0, 0], 1.1), ...cluster(60, 1, [0, 0], 2.6, 1.6)]],
  empty: () => [controls.kernel.value, []],
};

function settings() {
  const triangles = points.filter((point) => point[2]).length;
  // From twice the smaller class up, a budget buys a margin without end.
  const largestBudget = 2 * Math.min(triangles, points.length - triangles);
  const rounded = (value) => Number(value.toPrecision(3));
  return {
    kernel: controls.kernel.value,
    slack: controls.slack.value,
    C: rounded(10 ** controls.C.value),
    gamma: rounded(10 ** controls.gamma.value),
    budget: rounded(0.99 * largestBudget * controls.budget.value ** 2),
  };
}

function showSettings() {
  const chosen = settings();
  for (const name of ["C", "budget", "gamma"]) {
    byId(`${name}-slider`).firstElementChild.textContent = chosen[name];
    controls[name].disabled = name === "gamma" ? chosen.kernel === "linear" : chosen.slack !== name;
  }
}

const marks = new Map();

function showPoints() {
  const make = (parent, name) => parent.appendChild(document.createElementNS(page.namespaceURI, name));
  for (const [point, mark] of marks) {
    if (points.includes(point)) continue;
    mark.remove();
    marks.delete(point);
  }
  for (const point of points) {
    if (!marks.has(point)) {
      const mark = make(byId("points"), "g");
      mark.classList.add(`class-${point[2]}`);
      make(mark, "path").setAttribute("d", MARKS[point[2]]);
      make(mark, "circle").setAttribute("r", 0.125);
      marks.set(point, mark);
    }
    marks.get(point).setAttribute("transform", `translate(${point[0]} ${point[1]})`);
  }
}

function showAnswer(asked, { paths = {}, figures = {}, ringed = [], problem = "" }) {
  for (const path of byId("shapes").children) path.setAttribute("d", paths[path.id] ?? "");
  for (const figure of byId("figures").querySelectorAll("dd")) figure.textContent = figures[figure.id] ?? "–";
  asked.forEach((point, at) => marks.get(point)?.classList.toggle("ringed", ringed.includes(at)));
  byId("problem").textContent = problem;
}

// One question at a time: whatever changes meanwhile is asked once the answer is in.
async function refit() {
  showSettings();
  showPoints();
  isStale = true;
  if (isAsking) return;
  isAsking = true;
  page.setAttribute("aria-busy", "true");
  while (isStale) {
    isStale = false;
    const asked = [...points];
    const answer = await fetch("fit", { method: "POST", body: JSON.stringify({ points, ...settings() }) })
      .then((reply) => reply.json())
      .catch(() => ({ problem: "The solver does not answer. Is widemargin explore still running?" }));
    showAnswer(asked, answer);
  }
  isAsking = false;
  page.setAttribute("aria-busy", "false");
}

function placeOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(byId("plane").getScreenCTM().inverse());
  const { width, height } = page.viewBox.baseVal;
  const within = (value, span) => Math.max(-span / 2, Math.min(span / 2, value));
  const place = [within(x, width), within(y, height)];
  return { place, isOutside: place[0] !== x || place[1] !== y };
}

page.addEventListener("pointerdown", (event) => {
  if (event.button !== 0 || !event.isPrimary) return;
  dragged = points.find((point) => marks.get(point).contains(event.target));
  if (!dragged && points.length >= MOST_POINTS) {
    byId("problem").textContent = `The explorer holds at most ${MOST_POINTS} points.`;
    return;
  }
  page.setPointerCapture(event.pointerId);
  if (dragged) return;
  points.push((dragged = [...placeOf(event).place, Number(controls.adding.value)]));
  refit();
});

page.addEventListener("pointermove", (event) => {
  if (!dragged || !event.isPrimary) return;
  Object.assign(dragged, placeOf(event).place);
  refit();
});

page.addEventListener("pointerup", (event) => {
  if (!dragged || !event.isPrimary || !placeOf(event).isOutside) return;
  points = points.filter((point) => point !== dragged);
  refit();
});

page.addEventListener("lostpointercapture", () => (dragged = null));

function start(preset) {
  [controls.kernel.value, points] = PRESETS[preset]();
  refit();
}

byId("settings").addEventListener("input", refit);
for (const button of document.querySelectorAll("button")) button.addEventListener("click", () => start(button.value));
start("outlier");
