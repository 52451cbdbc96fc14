// Draws `data`, which page.py puts above this. Users' text only ever goes into textContent or title.

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, i) => i);
const TITLES = {
  cross: ["Input", "Output"],
  encoder: ["Input, attended to", "Input"],
  decoder: ["The decoder's input", "Output"],
};
const LINKS = {
  cross: "each word of the output to the input",
  encoder: "each word of the input to the others",
  decoder: "each word of the output to the others",
};
const METHODS = {
  mean: "the mean of its attention",
  sum: "the sum of its attention",
  max: "its strongest attention",
  rollout: "attention, followed through all the layers",
  gradient_norm: "the size of its log-probability's gradient",
  gradient_x_input: "its log-probability's gradient times the input",
  integrated_gradients: "each part's share of its log-probability, against an input with all removed",
  occlusion: "how far its log-probability falls when a part is removed",
};
const OVER_HEADS = ["mean", "sum", "max"];
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;
const audio = document.querySelector("audio");
let pinned = null; // the clicked word's side, index and label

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
const figure = (value) => String(Number(value.toPrecision(2)));
const direction = (words) => (2 * words.filter((x) => RIGHT_TO_LEFT.test(x)).length >= words.filter((x) => /\p{L}/u.test(x)).length ? "rtl" : "ltr");

function drawKey(id, peak, signed) {
  const steps = signed ? [-1, -0.5, 0, 0.5, 1] : [0, 0.25, 0.5, 0.75, 1];
  byId(id).replaceChildren();
  for (const step of steps) paint(add(byId(id), "span", figure(step * peak)), step * peak, peak);
  if (signed) add(byId(id), "small", "Red speaks against the word, and blue for it.");
}

function caption(name, method) {
  const which = (id) => (byId(id).value === "all" ? `all ${id}s` : `${id} ${byId(id).value}`);
  const where = OVER_HEADS.includes(method) ? `, in ${which("layer")} and ${which("head")}` : "";
  const pass = data.canvases.length ? " The maps are of the first pass." : "";
  return `Links ${LINKS[name]}, by ${METHODS[method]}${where}.${pass}`;
}

function draw() {
  const name = byId("kind").value, kind = data.kinds[name];
  offer("method", [...(kind.shape[0] ? OVER_HEADS : []), ...Object.keys(kind.maps)]);
  ["layer", "head"].forEach((id, axis) => {
    offer(id, ["all", ...range(kind.shape[axis])]);
    byId(id).disabled = !OVER_HEADS.includes(byId("method").value);
  });
  const weights = currentWeights(kind, byId("method").value), signed = weights.flat().some((x) => x < 0);
  const spoken = data.speech !== null && name === "cross";
  byId("caption").textContent = caption(name, byId("method").value);
  byId("speech").hidden = !spoken;
  byId("text").hidden = byId("whole").hidden = spoken;
  for (const id of ["columns", "rows", "spoken", "lights", "times", "matrix", "key"]) byId(id).replaceChildren();
  [byId("columns-title").textContent, byId("rows-title").textContent] = TITLES[name];

  const sides = spoken ? drawSpeech(kind) : ["rows", "columns"].map((id) => drawWords(id, kind[id]));
  const labels = [kind.rows, spoken ? kind.columns.map((start) => `${start} s`) : kind.columns];

  function choose(side, index) {
    const line = side === 0 ? weights[index] : weights.map((row) => row[index]);
    const shown = line.slice(0, sides[1 - side].length), peak = largest(shown);
    sides.flat().forEach((element) => { paint(element, 0, 1); element.classList.remove("chosen"); });
    sides[side][index].classList.add("chosen");
    shown.forEach((weight, other) => paint(sides[1 - side][other], weight, peak));
    const ranked = range(shown.length).sort((a, b) => Math.abs(line[b]) - Math.abs(line[a]));
    const top = ranked.slice(0, 3).filter((other) => Math.abs(line[other]) > peak / 100);
    byId("hint").replaceChildren();
    add(byId("hint"), "bdi", labels[side][index]);
    byId("hint").append(side === 0 ? " → " : " ← ", top.length ? "" : "nothing");
    top.forEach((other, rank) => {
      byId("hint").append(rank ? ", " : "");
      add(byId("hint"), "bdi", labels[1 - side][other]);
      byId("hint").append(` (${figure(line[other])})`);
    });
    if (line.length > shown.length) byId("hint").append(`. The padding after the clip gets ${figure(line.at(-1))}.`);
    drawKey("key", peak, signed);
  }

  function pin(side, index) {
    pinned = pinned?.side === side && pinned.index === index ? null : { side, index, label: labels[side][index] };
    sides.flat().forEach((element) => element.classList.remove("pinned"));
    sides[side][index].classList.toggle("pinned", pinned !== null);
    choose(side, index);
  }

  sides.forEach((elements, side) => elements.forEach((element, index) => {
    if (element.className) element.tabIndex = 0;
    element.onmouseenter = element.onfocus = () => pinned || choose(side, index);
    element.onkeydown = (event) => event.key === "Enter" && element.click();
    element.onclick = () => {
      pin(side, index);
      if (spoken) audio.currentTime = data.speech.unit * (side === 0 ? data.speech.starts[index] : index);
    };
  }));
  if (!spoken) drawMatrix(kind, weights, signed, (row) => pinned || choose(0, row));
  byId("hint").textContent = `Hover over a word to light what it is linked to. A click pins it${spoken ? ", and moves the player there" : ""}.`;
  const before = pinned;
  pinned = null;
  if (before && labels[before.side][before.index] === before.label) pin(before.side, before.index);
}

// As running text, so that the browser orders words of both directions.
function drawWords(id, words) {
  byId(id).dir = words.some((x) => RIGHT_TO_LEFT.test(x)) ? direction(words) : "ltr";
  return words.map((word) => { byId(id).append(" "); return add(byId(id), "span", word, "word"); });
}

function drawMatrix(kind, weights, signed, choose) {
  const top = add(byId("matrix"), "tr"), peak = largest(weights.flat());
  for (const label of ["", ...kind.columns]) add(add(top, "th"), "bdi", label);
  weights.forEach((line, row) => {
    const cells = add(byId("matrix"), "tr");
    add(add(cells, "th"), "bdi", kind.rows[row]);
    for (const weight of line) paint(add(cells, "td"), weight, peak);
    cells.onmouseenter = () => choose(row);
  });
  drawKey("whole-key", peak, signed);
}

function drawSpeech(kind) {
  const { units, unit, starts } = data.speech;
  byId("timeline").style.minWidth = `${units * 10}px`;
  const words = kind.rows.map((label, row) => {
    const word = add(byId("spoken"), "span", label, "word");
    // Three lines in turn, so that quick words do not cover each other.
    Object.assign(word.style, { left: `min(${(100 * starts[row]) / units}%, 100% - 3.5em)`, top: `${(row % 3) * 1.75}em` });
    return word;
  });
  for (const second of range(Math.ceil(units * unit))) {
    add(byId("times"), "span", `${second} s`).style.left = `${(100 * second) / (units * unit)}%`;
  }
  return [words, range(units).map(() => add(byId("lights"), "div"))];
}

function drawPasses() {
  const tokens = data.canvases.map((canvas) => canvas.map(([token]) => token));
  byId("passes").hidden = false;
  byId("length").textContent = `Predicted length: ${tokens[0].length} tokens`;
  data.canvases.forEach((canvas, pass) => {
    const row = add(byId("canvases"), "tr");
    add(row, "th", `Pass ${pass + 1}`);
    canvas.forEach(([token, kept], slot) => {
      const cell = add(row, "td", token.replace("▁", ""), kept ? "" : "hidden");
      cell.classList.toggle("changed", pass > 0 && token !== tokens[pass - 1][slot]);
      cell.classList.toggle("merged", pass === tokens.length - 1 && data.merged.includes(slot));
    });
  });
}

byId("model").textContent = data.model && `Model: ${data.model}`;
if (data.speech) {
  audio.hidden = false;
  audio.src = data.speech.audio;
  audio.ontimeupdate = () => {
    byId("playhead").style.left = `${(100 * audio.currentTime) / audio.duration}%`;
    if (!audio.paused) byId("speech").scrollLeft = byId("playhead").offsetLeft - byId("speech").clientWidth / 2;
  };
  byId("spectrogram").src = data.speech.spectrogram;
}
if (data.canvases.length) drawPasses();
offer("kind", Object.keys(data.kinds).sort(), data.start.kind);
for (const id of ["method", "layer", "head"]) offer(id, [data.start[id] ?? "all"]);
for (const picker of document.querySelectorAll("select")) picker.onchange = draw;
window.onpageshow = draw; // After Back, a browser may have restored the pickers.
draw();
