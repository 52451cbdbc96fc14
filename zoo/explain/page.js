// Draws `data`, which page.py puts above this. Users' text only ever goes into textContent or title.

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, i) => i);
const TITLES = {
  cross: ["Input", "Output"],
  encoder: ["Input, attended to", "Input"],
  decoder: ["The decoder's input", "Output"],
};
const OVER_HEADS = ["mean", "sum", "max"];

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function offer(id, values, wanted = byId(id).value) {
  byId(id).replaceChildren(...values.map((value) => new Option(String(value).replaceAll("_", " "), value)));
  byId(id).value = values.map(String).includes(String(wanted)) ? wanted : values[0];
}

function currentWeights(kind, method) {
  if (!OVER_HEADS.includes(method)) return kind.maps[method];
  const [layers, heads, rows, columns] = kind.shape;
  const roots = atob(kind.roots);
  const chosen = (id, count) => (byId(id).value === "all" ? range(count) : [Number(byId(id).value)]);
  const maps = chosen("layer", layers).flatMap((l) => chosen("head", heads).map((h) => l * heads + h));
  return range(rows).map((row) => range(columns).map((column) => {
    const values = maps.map((map) => (roots.charCodeAt((map * rows + row) * columns + column) / 255) ** 2);
    const sum = values.reduce((a, b) => a + b);
    return { sum, mean: sum / values.length, max: Math.max(...values) }[method];
  }));
}

// Blue speaks for a word, and red against it.
function paint(element, weight, peak) {
  const strength = Math.min(Math.abs(weight) / (peak || 1), 1);
  element.style.backgroundColor = `rgba(${weight < 0 ? "200, 50, 50" : "20, 100, 200"}, ${strength})`;
  element.style.color = strength > 0.6 ? "white" : "";
  element.title = weight.toFixed(3);
}

const largest = (values) => values.reduce((peak, x) => Math.max(peak, Math.abs(x)), 0);

function draw() {
  const name = byId("kind").value, kind = data.kinds[name];
  offer("method", [...(kind.shape[0] ? OVER_HEADS : []), ...Object.keys(kind.maps)]);
  ["layer", "head"].forEach((id, axis) => {
    offer(id, ["all", ...range(kind.shape[axis])]);
    byId(id).disabled = !OVER_HEADS.includes(byId("method").value);
  });
  const weights = currentWeights(kind, byId("method").value);
  const spoken = data.speech !== null && name === "cross";
  byId("speech").hidden = !spoken;
  byId("text").hidden = byId("whole").hidden = spoken;
  for (const id of ["columns", "rows", "spoken", "lights", "matrix"]) byId(id).replaceChildren();
  [byId("columns-title").textContent, byId("rows-title").textContent] = TITLES[name];

  const sides = spoken ? drawSpeech(kind) : ["rows", "columns"].map((id) =>
    kind[id].map((label) => add(byId(id), "span", label, "word")));
  const labels = [kind.rows, kind.columns];

  function choose(side, index) {
    const line = side === 0 ? weights[index] : weights.map((row) => row[index]);
    const shown = line.slice(0, sides[1 - side].length), peak = largest(shown);
    sides.flat().forEach((element) => { paint(element, 0, 1); element.classList.remove("chosen"); });
    sides[side][index].classList.add("chosen");
    shown.forEach((weight, other) => paint(sides[1 - side][other], weight, peak));
    const top = range(line.length).sort((a, b) => line[b] - line[a]).slice(0, 3);
    const parts = top.map((other) => `${labels[1 - side][other]} (${line[other].toFixed(2)})`);
    byId("hint").textContent = `${labels[side][index]} ${side === 0 ? "→" : "←"} ${parts.join(", ")}`;
  }

  sides.forEach((elements, side) => elements.forEach((element, index) => {
    if (element.className) element.tabIndex = 0;
    element.onmouseenter = element.onfocus = () => choose(side, index);
  }));
  if (!spoken) drawMatrix(kind, weights, (row) => choose(0, row));
  byId("hint").textContent = "Hover over a word to light what it is linked to.";
}

function drawMatrix(kind, weights, choose) {
  const top = add(byId("matrix"), "tr"), peak = largest(weights.flat());
  for (const label of ["", ...kind.columns]) add(add(top, "th"), "span", label);
  weights.forEach((line, row) => {
    const cells = add(byId("matrix"), "tr");
    add(cells, "th", kind.rows[row]);
    for (const weight of line) paint(add(cells, "td"), weight, peak);
    cells.onmouseenter = () => choose(row);
  });
}

function drawSpeech(kind) {
  const { units, starts } = data.speech;
  byId("timeline").style.minWidth = `${units * 10}px`;
  const words = kind.rows.map((label, row) => {
    const word = add(byId("spoken"), "span", label, "word");
    // Three lines in turn, so that quick words do not cover each other.
    Object.assign(word.style, { left: `min(${(100 * starts[row]) / units}%, 100% - 3.5em)`, top: `${(row % 3) * 1.75}em` });
    return word;
  });
  return [words, range(units).map(() => add(byId("lights"), "div"))];
}

if (data.speech) {
  const audio = document.querySelector("audio");
  audio.src = data.speech.audio;
  audio.ontimeupdate = () => { byId("playhead").style.left = `${(100 * audio.currentTime) / audio.duration}%`; };
  byId("spectrogram").src = data.speech.spectrogram;
}
data.canvases.forEach((tokens, index) => {
  byId("passes").hidden = false;
  byId("length").textContent = `Predicted length: ${tokens.length} tokens. Grey ones are predicted again`;
  const row = add(byId("canvases"), "tr");
  add(row, "th", `Pass ${index + 1}`);
  for (const [token, kept] of tokens) add(row, "td", token.replace("▁", ""), kept ? "" : "hidden");
});
offer("kind", Object.keys(data.kinds).sort(), data.start.kind);
for (const id of ["method", "layer", "head"]) offer(id, [data.start[id] ?? "all"]);
for (const picker of document.querySelectorAll("select")) picker.onchange = draw;
draw();
