// Draws `data`, which page.py puts above this. Users' text only ever goes into textContent or title.

const byId = (id) => document.getElementById(id);
const range = (count) => Array.from({ length: count }, (_, i) => i);
const OUTPUT = data.isGiven ? "Given output" : data.isCut ? "Output, cut short" : "Output";
const TITLES = {
  cross: ["Input", OUTPUT],
  encoder: ["Input, attended to", "Input"],
  decoder: ["The decoder's input", OUTPUT],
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
const ROWS = 0, COLUMNS = 1; // the two sides of a map
const PIXELS_A_SECOND = 125;
// What the reader has picked. A map that lacks a pick shows something else, but the pick is kept.
const picked = { ...data.start, layer: data.start.layer ?? "all", head: data.start.head ?? "all" };
let pinned = null; // the pinned word's side, index and label

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

const spaced = (name) => String(name).replaceAll("_", " ");

// Fills a picker, and returns the value that it shows.
function offer(id, values) {
  byId(id).replaceChildren(...values.map((value) => new Option(spaced(value), value)));
  byId(id).value = values.map(String).includes(String(picked[id])) ? picked[id] : values[0];
  return byId(id).value;
}

function offerPickers() {
  const name = offer("kind", Object.keys(data.kinds).sort()), kind = data.kinds[name];
  const method = offer("method", [...(kind.shape[0] ? OVER_HEADS : []), ...Object.keys(kind.maps)]);
  ["layer", "head"].forEach((id, axis) => {
    byId(id).disabled = !OVER_HEADS.includes(method);
    if (byId(id).disabled) offer(id, [method === "rollout" ? "all" : "not used"]);
    else offer(id, ["all", ...range(kind.shape[axis])]);
  });
  return [name, method];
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

// Returns the number of the sentence, or of the window of audio, that each row or column is in.
const partsOf = (kind, side) => kind.sizes.flatMap((size, part) => Array(size[side]).fill(part));

// Blue speaks for a word, and red against it.
function paint(element, weight, peak) {
  const strength = Math.min(Math.abs(weight) / (peak || 1), 1);
  element.style.backgroundColor = `rgba(${weight < 0 ? "200, 50, 50" : "20, 100, 200"}, ${strength})`;
  element.style.color = strength > 0.88 ? "white" : "black";
  element.title = element.classList.contains("untested") ? "not tested" : weight.toFixed(3);
}

const largest = (values) => values.reduce((peak, x) => Math.max(peak, Math.abs(x)), 0);
const figure = (value) => String(Number(value.toPrecision(2)));
const direction = (words) => (2 * words.filter((x) => RIGHT_TO_LEFT.test(x)).length >= words.filter((x) => /\p{L}/u.test(x)).length ? "rtl" : "ltr");

function drawKey(id, peak, map) {
  const steps = map.signed ? [-1, -0.5, 0, 0.5, 1] : [0, 0.25, 0.5, 0.75, 1];
  byId(id).replaceChildren();
  if (peak) for (const step of steps) paint(add(byId(id), "span", figure(step * peak)), step * peak, peak);
  if (map.signed) add(byId(id), "small", "Red speaks against the word, and blue for it.");
}

function caption(name, method, map) {
  const which = (id) => (byId(id).value === "all" ? `all ${id}s` : `${id} ${byId(id).value}`);
  const where = OVER_HEADS.includes(method) ? `, in ${which("layer")} and ${which("head")}` : "";
  const sentences = [`Links ${LINKS[name]}, by ${METHODS[method]}${where}.`];
  if (method !== picked.method) sentences.push(`The method that you picked, ${spaced(picked.method)}, has only a cross map.`);
  if (data.passes.length) sentences.push("The maps are of the first pass.");
  if (map.untested.length) {
    sentences.push(map.spoken ? "The padding after the speech was not tested." : "Hatched words were not tested: this method never removes them.");
  }
  if (byId("lights").querySelector(".unheard")) sentences.push("The hatched audio is in no map: it was skipped, or got no words.");
  return sentences.join(" ");
}

function draw() {
  const [name, method] = offerPickers(), kind = data.kinds[name];
  const weights = currentWeights(kind, method), spoken = data.speech !== null && name === "cross";
  const map = {
    weights,
    spoken,
    signed: weights.flat().some((x) => x < 0),
    untested: kind.untested[method] ?? [],
    labels: [kind.rows, spoken ? kind.columns.map((start) => `${start} s`) : kind.columns],
    parts: [partsOf(kind, ROWS), partsOf(kind, COLUMNS)],
  };
  byId("speech").hidden = byId("seeks").hidden = !spoken;
  byId("text").hidden = byId("whole").hidden = spoken;
  for (const id of ["columns", "rows", "spoken", "lights", "times", "matrix", "key", "hint"]) byId(id).replaceChildren();
  [byId("columns-title").textContent, byId("rows-title").textContent] = TITLES[name];

  map.elements = spoken ? drawSpeech(kind) : [drawWords("rows", map, ROWS), drawWords("columns", map, COLUMNS)];
  for (const column of map.untested) map.elements[COLUMNS][column].classList.add("untested");
  if (!spoken) drawMatrix(map);
  byId("caption").textContent = caption(name, method, map);
  listen(map);
  const isStillThere = pinned && map.labels[pinned.side][pinned.index] === pinned.label;
  pin(map, isStillThere ? pinned : null);
}

function listen(map) {
  map.elements.forEach((elements, side) => elements.forEach((element, index) => {
    element.onmouseenter = element.onfocus = () => {
      if (!pinned) light(map, side, index);
    };
    element.onclick = () => {
      const isPinned = pinned?.side === side && pinned.index === index;
      pin(map, isPinned ? null : { side, index, label: map.labels[side][index] });
      if (map.spoken) audio.currentTime = (side === ROWS ? data.speech.starts : data.speech.stretches)[index];
    };
    if (!element.classList.contains("word")) return;
    element.tabIndex = 0;
    element.setAttribute("role", "button");
    element.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault(); // Space would also scroll the page.
      element.click();
    };
  }));
  document.onkeydown = (event) => {
    if (event.key === "Escape") pin(map, null);
  };
}

// Pins `word`, or with null releases the pin.
function pin(map, word) {
  pinned = word;
  map.elements.forEach((elements, side) => elements.forEach((element, index) => {
    const isPinned = word?.side === side && word.index === index;
    element.classList.toggle("pinned", isPinned);
    if (element.classList.contains("word")) element.setAttribute("aria-pressed", isPinned);
  }));
  if (word) light(map, word.side, word.index);
}

// Lights what one word is linked to, and names its three strongest links.
function light(map, side, index) {
  const others = map.elements[1 - side], hint = byId("hint");
  const line = side === ROWS ? map.weights[index] : map.weights.map((row) => row[index]);
  const linked = range(line.length).filter((other) => map.parts[1 - side][other] === map.parts[side][index]);
  const shown = linked.filter((other) => !others[other].hidden), padding = linked.find((other) => others[other].hidden);
  const peak = largest(shown.map((other) => line[other]));
  for (const element of map.elements.flat()) {
    paint(element, 0, 1);
    element.classList.remove("chosen");
    if (!element.classList.contains("untested")) element.title = "";
  }
  map.elements[side][index].classList.add("chosen");
  hint.replaceChildren();
  add(hint, "bdi", map.labels[side][index]);
  drawKey("key", peak, map);
  if (side === COLUMNS && map.untested.includes(index)) {
    hint.append(" was not tested.");
    return;
  }
  for (const other of shown) paint(others[other], line[other], peak);
  const ranked = shown.sort((a, b) => Math.abs(line[b]) - Math.abs(line[a]));
  const top = ranked.slice(0, 3).filter((other) => Math.abs(line[other]) > peak / 100);
  hint.append(side === ROWS ? " → " : " ← ", top.length ? "" : "nothing");
  top.forEach((other, rank) => {
    hint.append(rank ? ", " : "");
    add(hint, "bdi", map.labels[1 - side][other]);
    hint.append(` (${figure(line[other])})`);
  });
  if (padding !== undefined) {
    hint.append(`. The padding after the speech ${map.untested.includes(padding) ? "was not tested" : `gets ${figure(line[padding])}`}.`);
  }
}

// As running text, so that the browser orders words of both directions. Each sentence has its line.
function drawWords(id, map, side) {
  const words = map.labels[side], parts = map.parts[side];
  byId(id).dir = words.some((x) => RIGHT_TO_LEFT.test(x)) ? direction(words) : "ltr";
  return words.map((word, index) => {
    if (index && parts[index] !== parts[index - 1]) add(byId(id), "br");
    else byId(id).append(" ");
    return add(byId(id), "span", word, "word");
  });
}

function drawMatrix(map) {
  const addLabel = (row, text) => { add(add(row, "th"), "bdi", text).title = text; };
  const top = add(byId("matrix"), "tr"), peak = largest(map.weights.flat());
  for (const label of ["", ...map.labels[COLUMNS]]) addLabel(top, label);
  map.weights.forEach((line, row) => {
    const cells = add(byId("matrix"), "tr");
    addLabel(cells, map.labels[ROWS][row]);
    line.forEach((weight, column) => {
      const cell = add(cells, "td");
      if (map.parts[ROWS][row] !== map.parts[COLUMNS][column]) return;
      cell.classList.toggle("untested", map.untested.includes(column));
      paint(cell, weight, peak);
    });
    cells.onmouseenter = () => {
      if (!pinned) light(map, ROWS, row);
    };
  });
  drawKey("whole-key", peak, map);
}

const across = (seconds) => `${(100 * seconds) / data.speech.seconds}%`;

function drawSpeech(kind) {
  const { seconds, starts, stretches, stretchSeconds } = data.speech;
  byId("timeline").style.minWidth = `${seconds * PIXELS_A_SECOND}px`;
  const words = kind.rows.map((label, row) => {
    const word = add(byId("spoken"), "span", label, "word");
    // Three lines in turn, so that quick words do not cover each other.
    Object.assign(word.style, { left: across(starts[row]), top: `calc(${row % 3} * var(--line))` });
    return word;
  });
  for (const second of range(Math.ceil(seconds))) add(byId("times"), "span", `${second} s`).style.left = across(second);

  function addStretch(start, end, className = "") {
    const stretch = add(byId("lights"), "div", "", className);
    Object.assign(stretch.style, { left: across(start), width: across(Math.min(end, seconds) - start) });
    return stretch;
  }

  let heardUntil = 0;
  for (const start of [...stretches.filter((x) => x !== null), seconds]) {
    if (start - heardUntil > stretchSeconds) addStretch(heardUntil, start, "unheard");
    heardUntil = start + stretchSeconds;
  }
  // Padding has no place on the timeline, so its element is hidden.
  const lights = stretches.map((start) => Object.assign(addStretch(start, start + stretchSeconds), { hidden: start === null }));
  return [words, lights];
}

function followPlayer() {
  byId("playhead").style.left = across(audio.currentTime);
  const box = byId("speech"), x = byId("playhead").offsetLeft;
  // A click on a word in view must not move that word from under the pointer.
  const isInView = x >= box.scrollLeft && x < box.scrollLeft + box.clientWidth;
  if (!audio.paused || !isInView) box.scrollLeft = x - box.clientWidth / 2;
}

function drawPasses({ pieces, kept, merged }) {
  const table = add(byId("canvases"), "table");
  add(table, "caption", `Length: ${pieces[0].length} tokens`);
  pieces.forEach((canvas, pass) => {
    const row = add(table, "tr");
    add(row, "th", `Pass ${pass + 1}`);
    canvas.forEach((piece, slot) => {
      const cell = add(row, "td", piece.replace("▁", ""), kept[pass][slot] ? "" : "hidden");
      cell.classList.toggle("opens", slot === 0 || piece.startsWith("▁"));
      cell.classList.toggle("changed", pass > 0 && piece !== pieces[pass - 1][slot]);
      cell.classList.toggle("merged", pass === pieces.length - 1 && merged.includes(slot));
    });
  });
}

byId("model").textContent = data.model && `Model: ${data.model}`;
for (const note of data.notes) add(byId("notes"), "p", note);
byId("result").hidden = data.result === null;
byId("result-text").textContent = data.result;
byId("passes").hidden = !data.passes.length;
data.passes.forEach(drawPasses);
if (data.speech) {
  audio.hidden = false;
  audio.src = data.speech.audio;
  audio.ontimeupdate = audio.onseeking = followPlayer;
  byId("spectrogram").src = data.speech.spectrogram;
}
for (const picker of document.querySelectorAll("select")) {
  picker.onchange = () => {
    picked[picker.id] = picker.value;
    draw();
  };
}
window.onpageshow = draw; // After Back, a browser may have changed the pickers.
draw();
