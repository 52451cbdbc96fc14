// The page uses only the server's public routes. A user's text goes into it only as `textContent`.
const byId = (id) => document.getElementById(id);
const stem = (name) => name.replace(/\.[^.]*$/, "");

async function request(path, { headers, ...options } = {}) {
  const key = byId("key").value.trim();
  if (key) headers = { ...headers, Authorization: `Bearer ${key}` };
  const reply = await fetch(path, { ...options, headers });
  if (reply.ok) return reply;
  const { error } = await reply.json().catch(() => ({}));
  throw new Error(error?.message ?? error ?? `the server answered ${reply.status}`);
}

const getJson = async (path) => (await request(path)).json();

function form(fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return body;
}

// Keeps the user's choice if it is still among the `choices`, which are [value, label] pairs.
function fill(select, choices) {
  const chosen = select.value;
  select.replaceChildren(...choices.map(([value, label]) => new Option(label, value)));
  if (choices.some(([value]) => value === chosen)) select.value = chosen;
}

// A section of the page. It takes a file, runs one task at a time, and shows the task's outcome.
class Panel {
  constructor(id, onFile) {
    const section = (this.section = byId(id));
    section.append(byId("outcome").content.cloneNode(true));
    this.picker = section.querySelector("input[type=file]");
    this.part("choose").onclick = () => this.picker.click();
    this.part("cancel").onclick = () => this.controller.abort();
    this.picker.onchange = () => {
      const [file] = this.picker.files;
      this.picker.value = ""; // The same file may be chosen again.
      if (file) this.run(`Working on ${file.name}…`, (task) => onFile(file, task));
    };
    section.ondragover = () => section.classList.add("dropping");
    section.ondragleave = () => section.classList.remove("dropping");
    section.ondrop = ({ dataTransfer: { files } }) => {
      section.classList.remove("dropping");
      if (files.length > 1) this.part("error").textContent = "Drop one file at a time.";
      const [file] = files;
      if (files.length === 1) this.run(`Working on ${file.name}…`, (task) => onFile(file, task));
    };
  }

  part(name) {
    return this.section.querySelector(`.${name}`);
  }

  // Calls `work({signal, post})`, after cancelling any earlier task.
  async run(status, work) {
    this.controller?.abort();
    const { signal } = (this.controller = new AbortController());
    for (const name of ["error", "result", "warnings"]) this.part(name).replaceChildren();
    this.part("download").hidden = true;
    this.showStatus(status, true);
    let outcome = "Done.";
    try {
      await work({ signal, post: (path, body) => this.post(path, body, signal) });
    } catch (error) {
      outcome = signal.aborted ? "Cancelled." : "";
      if (!signal.aborted) this.part("error").textContent = `Error: ${error.message}`;
    }
    if (signal === this.controller.signal) this.showStatus(outcome, false);
  }

  async post(path, body, signal) {
    const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const timer = setInterval(async () => {
      const { progress } = await getJson(`progress/${id}`).catch(() => ({}));
      if (progress && !signal.aborted) this.section.querySelector("progress").value = progress;
    }, 500);
    try {
      return await request(path, { method: "POST", body, signal, headers: { "X-Request-Id": id } });
    } finally {
      clearInterval(timer);
    }
  }

  showStatus(status, isBusy) {
    const bar = this.section.querySelector("progress");
    if (!isBusy && document.activeElement === this.part("cancel")) this.part("choose").focus();
    bar.removeAttribute("value");
    bar.hidden = this.part("cancel").hidden = !isBusy;
    this.part("status").textContent = status;
  }

  warn(warnings = []) {
    for (const warning of warnings) {
      this.part("warnings").appendChild(document.createElement("li")).textContent = warning;
    }
  }

  offer(name, content) {
    const link = this.part("download");
    URL.revokeObjectURL(link.href);
    link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    link.download = name;
    link.textContent = `Download ${name}`;
    link.hidden = false;
  }

  show(name, text, warnings) {
    this.part("result").textContent = text.trim() ? text : "(no words)";
    this.warn(warnings);
    this.offer(name, text);
  }
}

const pair = () => ({ source: byId("source").value, target: byId("target").value });

const translating = new Panel("translate", async (file, { post, signal }) => {
  const reply = await (await post("translate_file", form({ file, ...pair() }))).json();
  const path = reply.translatedFileUrl.match(/download_file\/.*/)[0];
  const content = await (await request(path, { signal })).blob();
  translating.warn(reply.warnings);
  translating.offer(decodeURIComponent(path.split("/").pop()), content);
});

function translateText() {
  const q = byId("text").value;
  if (!q.trim()) return byId("text").focus();
  translating.run("Translating…", async ({ post }) => {
    const reply = await (await post("translate", JSON.stringify({ q, ...pair() }))).json();
    translating.show("translation.txt", reply.translatedText, reply.warnings);
  });
}

const speech = () => ({ model: byId("model").value, language: byId("language").value });

const transcribing = new Panel("transcribe", async (file, { post }) => {
  const { value, dataset } = byId("format").selectedOptions[0];
  const body = form({ file, ...speech(), response_format: value });
  const reply = await post("v1/audio/transcriptions", body);
  const warnings = JSON.parse(reply.headers.get("X-Warnings") ?? "[]");
  transcribing.show(`${stem(file.name)}.${dataset.ending}`, await reply.text(), warnings);
});

// Sends the microphone to the WebSocket until the button is pressed again.
async function listen({ signal }) {
  if (!navigator.mediaDevices) throw new Error("the microphone needs localhost or HTTPS");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  const context = new AudioContext();
  const button = byId("microphone");
  const url = new URL("v1/audio/live", location.href.replace(/^http/, "ws"));
  const stopRecording = () => {
    for (const track of stream.getTracks()) track.stop();
    if (context.state !== "closed") context.close();
    button.textContent = "Use the microphone";
    button.onclick = startListening;
  };
  let socket;
  try {
    await context.audioWorklet.addModule("page/microphone.js");
    signal.throwIfAborted();
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    const recorder = new AudioWorkletNode(context, "microphone", mono);
    socket = new WebSocket(url);
    const settings = { ...speech(), sample_rate: context.sampleRate, api_key: byId("key").value };
    socket.onopen = () => socket.send(JSON.stringify(settings));
    const onReady = () => {
      recorder.port.onmessage = ({ data }) => socket.send(data);
      context.createMediaStreamSource(stream).connect(recorder);
      transcribing.part("status").textContent = "Listening…";
      button.textContent = "Stop the microphone";
      button.onclick = () => {
        recorder.port.onmessage = null;
        stopRecording();
        socket.send(JSON.stringify({ type: "finish" }));
        transcribing.part("status").textContent = "Finishing…";
      };
    };
    await showCaptions(socket, signal, onReady);
  } finally {
    stopRecording();
    socket?.close();
  }
}

function showCaptions(socket, signal, onReady) {
  const result = transcribing.part("result");
  return new Promise((resolve, reject) => {
    signal.onabort = () => reject(signal.reason);
    socket.onclose = () => reject(new Error("the server is busy, or the connection was lost"));
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "ready") onReady();
      if (event.type === "warning") transcribing.warn([event.message]);
      if (event.type === "error") reject(new Error(event.message));
      if (event.type === "done") resolve(transcribing.show("captions.txt", event.text));
      if (event.type === "segment") {
        result.append(event.delta);
        result.scrollTop = result.scrollHeight;
        transcribing.offer("captions.txt", result.textContent);
      }
    };
  });
}

function startListening() {
  transcribing.run("Starting the microphone…", listen);
}

function showTranslators(languages, settings) {
  const sources = languages.filter((language) => language.targets.length);
  const choices = (some) => some.map(({ code, name }) => [code, name]);
  byId("source").onchange = () => {
    const from = sources.filter(({ code }) => ["auto", code].includes(byId("source").value));
    const targets = new Set(from.flatMap((language) => language.targets));
    fill(byId("target"), choices(languages.filter(({ code }) => targets.has(code))));
  };
  fill(byId("source"), [["auto", "Detect"], ...choices(sources)]);
  byId("source").value = settings.language.source.code;
  byId("source").onchange();
  translating.picker.accept = settings.supportedFilesFormat.join(",");
  translating.section.hidden = !sources.length;
}

function showTranscribers(models) {
  byId("model").onchange = () => {
    const languages = models.find(({ id }) => id === byId("model").value)?.languages ?? [];
    const choices = languages.map(({ code, name }) => [code, name]);
    choices.sort((one, other) => one[1].localeCompare(other[1]));
    fill(byId("language"), [["", choices.length ? "Detect" : "The model's own"], ...choices]);
  };
  fill(byId("model"), models.map(({ id }) => [id, id]));
  byId("model").onchange();
  transcribing.section.hidden = !models.length;
}

async function start() {
  byId("notice").textContent = "";
  try {
    const settings = await getJson("frontend/settings");
    if (settings.keyRequired && !byId("key").value) {
      byId("unlock").hidden = false;
      return byId("key").focus();
    }
    const { data: models } = await getJson("v1/models");
    showTranslators(await getJson("languages"), settings);
    showTranscribers(models.filter(({ verb }) => verb === "transcribe"));
    byId("unlock").hidden = true;
    if (translating.section.hidden && transcribing.section.hidden) {
      const paths = models.map(({ id }) => `/v1/models/${id}:predict`);
      byId("notice").textContent = `These models answer only at ${paths.join(" and ")}.`;
    }
  } catch (error) {
    byId("notice").textContent = `Error: ${error.message}`;
  }
}

// Otherwise the browser would leave the page, to show a file that was dropped on it.
window.ondragover = window.ondrop = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  start();
};
byId("translate-text").onclick = translateText;
byId("text").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translateText();
};
byId("microphone").onclick = startListening;
start();
