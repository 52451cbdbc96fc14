"""Starts `zoo serve`, and measures batching, fairness or memory over HTTP.

    python benchmarks/server_load.py batching SENTENCES.en
    python benchmarks/server_load.py fairness SENTENCES.en --audio LONG.flac
    python benchmarks/server_load.py memory SENTENCES.en --model multi30k-en-de --count 10000

It fails if an answer under load differs from the one that the sentence gets alone. The clients
share the server's cores. `/metrics` gives its memory and CPU time, but only on Linux.
"""

import argparse
import http.client
import json
import re
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

CLIENTS = 16


def fetch(address, path, fields=None):
    """Uses `http.client`, which takes far less of the processor than `requests`."""
    connection = http.client.HTTPConnection(address)
    connection.request("POST" if fields else "GET", path, fields and json.dumps(fields))
    reply = connection.getresponse()
    content = reply.read().decode()
    connection.close()
    if reply.status != 200:
        sys.exit(f"{path} answered {reply.status}: {content}")
    return content


def translate(address, text):
    return fetch(address, "/translate", {"q": text, "source": "en", "target": "de"})


def metric(address, name):
    return float(re.search(rf"^{name}\S* (.*)", fetch(address, "/metrics"), re.MULTILINE)[1])


def send_all(address, sentences, clients):
    """Returns the answers, and the sentences a second."""
    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        answers = list(pool.map(lambda text: translate(address, text), sentences))
    return answers, len(sentences) / (time.perf_counter() - started)


def batching(address, sentences, arguments):
    sentences = sentences[: arguments.count]
    runs = []
    for clients in (1, CLIENTS):
        before = metric(address, "process_cpu_seconds_total")
        answers, rate = send_all(address, sentences, clients)
        cost = (metric(address, "process_cpu_seconds_total") - before) / len(sentences)
        print(f"{clients} at once: {rate:.1f} sentences a second, {1000 * cost:.0f} ms of CPU each")
        runs.append(answers)
    differing = sum(x != y for x, y in zip(*runs, strict=True))
    print(f"{differing} of {len(sentences)} answers differ")
    return differing


def fairness(address, sentences, arguments):
    def timed():
        started = time.perf_counter()
        translate(address, "The meeting starts tomorrow morning.")
        return time.perf_counter() - started

    def transcribe():
        fields = {"files": {"file": arguments.audio.read_bytes()}, "data": {"model": "speech"}}
        requests.post(f"http://{address}/v1/audio/transcriptions", **fields).raise_for_status()

    print(f"a sentence alone: {statistics.median(timed() for _ in range(9)):.2f} s")
    jobs = {
        f"{arguments.count} sentences": lambda: translate(address, sentences[: arguments.count])
    }
    if arguments.audio:
        jobs["a recording"] = transcribe
    for name, job in jobs.items():
        with ThreadPoolExecutor(1) as pool:
            started, running, waits = time.perf_counter(), pool.submit(job), []
            while not running.done():
                time.sleep(0.5)
                waits.append(timed())
            running.result()
        print(
            f"beside {name} ({time.perf_counter() - started:.0f} s): "
            f"a median of {statistics.median(waits):.2f} s, and at most {max(waits):.2f} s"
        )
    return 0


def memory(address, sentences, arguments):
    known, differing, share = {}, 0, arguments.count // 10
    for part in range(10):
        texts = [sentences[i % len(sentences)] for i in range(part * share, (part + 1) * share)]
        answers, rate = send_all(address, texts, CLIENTS)
        differing += sum(known.setdefault(x, y) != y for x, y in zip(texts, answers, strict=True))
        megabytes = metric(address, "process_resident_memory_bytes") / 1e6
        print(f"after {(part + 1) * share} requests: {megabytes:.0f} MB ({rate:.0f} a second)")
    print(f"{differing} answers differ from the same sentence's first")
    return differing


def main():
    measures = {measure.__name__: measure for measure in (batching, fairness, memory)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=measures)
    parser.add_argument("sentences", type=Path, help="English sentences, one a line")
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--count", type=int, default=128, help="how many sentences to send")
    parser.add_argument("--audio", type=Path, help="a long recording, for fairness")
    parser.add_argument("--speech_model", default="openai/whisper-base")
    arguments = parser.parse_args()

    command = [sys.executable, "-m", "zoo", "serve", "--port=0", "--model", arguments.model]
    if arguments.audio:
        command += ["--model", f"speech={arguments.speech_model}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr:
                if line.startswith("Listening on"):
                    break
            else:
                sys.exit(f"the server did not start: {line}")
            address = line.strip().rpartition("/")[2]
            translate(address, "This warms it up.")
            sentences = arguments.sentences.read_text("utf-8").splitlines()
            differing = measures[arguments.measure](address, sentences, arguments)
        finally:
            server.terminate()
    sys.exit(differing > 0)


if __name__ == "__main__":
    main()
