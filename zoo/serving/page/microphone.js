// An audio worklet that posts the microphone's samples as 16-bit PCM, about ten times a second.
registerProcessor("microphone", class extends AudioWorkletProcessor {
  samples = [];

  process([[channel]]) {
    for (const sample of channel ?? []) this.samples.push(32767 * Math.max(-1, Math.min(1, sample)));
    if (this.samples.length >= sampleRate / 10) {
      this.port.postMessage(Int16Array.from(this.samples));
      this.samples = [];
    }
    return true;
  }
});
