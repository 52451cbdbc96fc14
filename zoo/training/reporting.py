"""Reports on a run: in the log, in TensorBoard, as a learning curve and in the model card."""

import contextlib
import io
import logging
import re
import shlex
import sys
import textwrap
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import keras
from matplotlib.figure import Figure
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from zoo._core.errors import ZooError, first_line, silenced
from zoo._core.files import write_atomically
from zoo.training.history import History
from zoo.training.metrics import Metric, Validation

logger = logging.getLogger(__name__)

# What a run writes in its folder, besides the model and the checkpoints.
CURVE = "learning_curve.png"
LOGS = "logs"
FLAGFILE = "flags.txt"


def event_files(output_dir: Path) -> list[Path]:
    """Lists the TensorBoard files that runs wrote, leaving out any from a user's own writer."""
    return sorted((output_dir / LOGS).glob("events.out.tfevents*.zoo"))


@contextlib.contextmanager
def event_writer(output_dir: Path, step: int) -> Iterator[EventFileWriter]:
    """Opens a TensorBoard file for the steps after `step`. At step 0, deletes the earlier files."""
    folder = output_dir / LOGS
    folder.mkdir(exist_ok=True)
    for path in event_files(output_dir):
        if step == 0:
            path.unlink()
        elif path.name == "events.out.tfevents.zoo":
            # TensorBoard reads files in name order, and this name from older releases sorts last.
            path.rename(folder / "events.out.tfevents.0.zoo")
    with _writing_events(folder), silenced():  # The writer imports TensorFlow if it is installed.
        writer = EventFileWriter(str(folder), filename_suffix=".zoo")
        # START makes TensorBoard drop later steps, which remain if their checkpoint was deleted.
        start = SessionLog(status=SessionLog.START)
        writer.add_event(Event(wall_time=time.time(), step=step + 1, session_log=start))
    try:
        yield writer
    finally:
        with _writing_events(folder):
            writer.close()


@contextlib.contextmanager
def _writing_events(folder: Path | str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # If TensorFlow is installed, a full disk raises no OSError.
        raise ZooError(
            f"cannot write TensorBoard's events in {folder}: {first_line(error)}; "
            "fix that, then run the same command again"
        ) from None


def report(
    history: History, validation: Validation, steps: int, output_dir: Path, events: EventFileWriter
) -> None:
    """Reports the latest validation in the log, in TensorBoard and in the learning curve."""
    last = history.records[-1]
    logger.info(
        f"step {last.step}/{steps}  loss {last.loss:.3f}  {_scores(history, validation)}  "
        f"{last.tokens_per_second:,.0f} target tokens/s  {last.minutes:.1f} min"
    )
    _write_events(history, _log_details(validation), events)
    write_atomically(output_dir / CURVE, _curve(history))


def report_start(history: History, validation: Validation, steps: int) -> None:
    logger.info(f"step 0/{steps}  {_scores(history, validation)}")
    _log_details(validation)


def report_gain(history: History, score: float) -> None:
    """Logs how fine-tuning changed the validation score, and warns if it got worse."""
    if (start := history.start) is None:
        return
    change = f"took the validation {history.metric.name} from {start:.2f} to {score:.2f}"
    if history.metric.merit(score) < history.metric.merit(start):
        logger.warning(f"the model is worse than it was: training {change}")
    else:
        logger.info(f"Training {change}")


def _scores(history: History, validation: Validation) -> str:
    perplexity = f"  perplexity {validation.perplexity:.2f}" if validation.perplexity else ""
    return f"validation {history.metric.name} {validation.score:.2f}{perplexity}"


def _log_details(validation: Validation) -> list[str]:
    """Logs each corpus's score and the samples, and returns the samples' lines."""
    for corpus, score in validation.by_corpus:
        logger.info(f"    {score:.2f} on {corpus}")
    samples = [f"{source!r:.200} -> {output!r:.200}" for source, output in validation.samples]
    for sample in samples:
        logger.info(f"    {sample}")
    return samples


def _write_events(history: History, samples: list[str], events: EventFileWriter) -> None:
    last = history.records[-1]
    scalars = {
        "training/loss": last.loss,
        "training/tokens_per_second": last.tokens_per_second,
        f"validation/{history.metric.name}": last.score,
        "validation/perplexity": last.perplexity,
    }
    for corpus, score in last.by_corpus:
        scalars[f"validation/{history.metric.name} on {corpus!a}"] = score
    values = [{"tag": tag, "simple_value": x} for tag, x in scalars.items() if x is not None]
    # Indented, so that TensorBoard's Markdown shows the text as it is.
    text = text_pb("samples", textwrap.indent("\n".join(samples), "    "))
    with _writing_events(events.get_logdir()):
        for summary in (Summary(value=values), text):
            events.add_event(Event(wall_time=time.time(), step=last.step, summary=summary))
        events.flush()


def _curve(history: History) -> bytes:
    figure = Figure(figsize=(8, 3), layout="constrained")
    steps, losses, scores, *_ = zip(*history.records, strict=True)
    metric = history.metric
    curves = {"training loss": losses, f"validation {metric.name}\n({metric.direction})": scores}
    for axes, (label, values) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        axes.plot(steps, values, marker=".")
        axes.set(xlabel="step", ylabel=label)
        axes.grid(alpha=0.3)
    if history.start is not None:
        axes.axhline(history.start, color="grey", linestyle="--", label="before training")
        axes.legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()


def model_card(
    model: keras.Model,
    data: str,
    scores: Mapping[str, float],
    parent: str = "",
    metric: Metric | None = None,
) -> str:
    """Returns a model card in Markdown, with the `data`, the running command and the `scores`.

    `parent` is the card of the model that `model` was made from, whose terms still apply. `metric`
    is the metric that chose the weights.

    Example:
        >>> import dataclasses
        >>> from zoo import training
        >>> text_model = training.load_text_model("multi30k-en-de")
        >>> card = training.model_card(text_model.model, "Multi30k", {"test BLEU": 35.0})
        >>> dataclasses.replace(text_model, card=card).save("runs/with-card")
    """
    command = shlex.join(["zoo", "train", Path(sys.argv[0]).stem, *sys.argv[1:]])
    rows = "\n".join(f"| {_escaped(name)} | {score:.2f} |" for name, score in scores.items())
    sections = [
        f"# Model card\n\nA seq2seq-zoo model with {model.count_params():,} parameters.",
        f"## Data\n\n{_verbatim(data)}",
        f"## Command\n\n{_verbatim(command)}",
        f"## Scores\n\n| Measure | Score |\n|---|---|\n{rows}",
        f"![The learning curve]({CURVE})",
    ]
    if metric:
        choice = f"The weights were chosen by validation {metric.name} ({metric.direction})."
        sections.insert(-1, choice)
    if parent:
        parent = parent.replace(sections[-1], "")  # Its link would show this model's curve.
        sections.append(f"## Made from\n\n{textwrap.indent(parent.strip(), '> ', lambda _: True)}")
    return "\n\n".join(sections) + "\n"


def _escaped(text: str) -> str:
    """Keeps a file's name from being read as Markdown in a table's cell."""
    return re.sub(r"[\\|<\[*`&]", r"\\\g<0>", " ".join(text.split()))


def _verbatim(text: str) -> str:
    # An indented block, unlike a fenced one, cannot be closed by the text inside it.
    return textwrap.indent(text, "    ")
