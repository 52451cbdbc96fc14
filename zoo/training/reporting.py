"""Reports on a run: in the log, in TensorBoard, as a learning curve and in the model card."""

import io
import logging
import shlex
import sys
import textwrap
import time
from collections.abc import Mapping
from pathlib import Path

import keras
from matplotlib.figure import Figure
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from zoo._core.files import write_atomically
from zoo.training.history import History
from zoo.training.metrics import Metric, Validation

logger = logging.getLogger(__name__)

# What a run writes in its folder, besides the model and the checkpoints.
CURVE = "learning_curve.png"
EVENTS = "logs/events.out.tfevents.zoo"
FLAGFILE = "flags.txt"


def report(history: History, validation: Validation, steps: int, output_dir: Path) -> None:
    """Of the last record."""
    last = history.records[-1]
    logger.info(
        f"step {last.step}/{steps}  loss {last.loss:.3f}  {_scores(history, validation)}  "
        f"{last.tokens_per_second:,.0f} target tokens/s  {last.minutes:.1f} min"
    )
    samples = _logged_samples(validation)
    _write_events(history, samples, output_dir / EVENTS)
    write_atomically(output_dir / CURVE, _curve(history))


def report_start(history: History, validation: Validation, steps: int) -> None:
    logger.info(f"step 0/{steps}  {_scores(history, validation)}")
    _logged_samples(validation)


def report_gain(history: History, score: float) -> None:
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


def _logged_samples(validation: Validation) -> list[str]:
    samples = [f"{source!r:.200} -> {output!r:.200}" for source, output in validation.samples]
    for sample in samples:
        logger.info(f"    {sample}")
    return samples


def _write_events(history: History, samples: list[str], path: Path) -> None:
    last = history.records[-1]
    scalars = {
        "training/loss": last.loss,
        "training/tokens_per_second": last.tokens_per_second,
        f"validation/{history.metric.name}": last.score,
        "validation/perplexity": last.perplexity,
    }
    values = [{"tag": tag, "simple_value": x} for tag, x in scalars.items() if x is not None]
    # Indented, so that TensorBoard's Markdown shows the text as it is.
    text = text_pb("samples", textwrap.indent("\n".join(samples), "    "))
    path.parent.mkdir(exist_ok=True)
    # One file for all sittings. A run that starts afresh starts it afresh.
    with path.open("ab" if history.records[1:] else "wb") as file:
        for summary in (Summary(value=values), Summary.FromString(text.SerializeToString())):
            event = Event(wall_time=time.time(), step=last.step, summary=summary)
            RecordWriter(file).write(event.SerializeToString())


def _curve(history: History) -> bytes:
    figure, picture = Figure(figsize=(8, 3), layout="constrained"), io.BytesIO()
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
    figure.savefig(picture, format="png", dpi=100)
    return picture.getvalue()


def model_card(
    model: keras.Model,
    data: str,
    scores: Mapping[str, float],
    parent: str = "",
    metric: Metric | None = None,
) -> str:
    """Markdown that names the data, the running command and the scores.

    `parent` is the card of the model that this one was made from, whose terms still apply. `metric`
    is the one that chose the weights.
    """
    command = shlex.join(["zoo", "train", Path(sys.argv[0]).stem, *sys.argv[1:]])
    rows = "\n".join(f"| {name} | {score:.2f} |" for name, score in scores.items())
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
        parent = parent.replace(sections[-1], "")  # That name now means this model's picture.
        sections.append(f"## Made from\n\n{textwrap.indent(parent.strip(), '> ', lambda _: True)}")
    return "\n\n".join(sections) + "\n"


def _verbatim(text: str) -> str:
    # An indented block, unlike a fenced one, cannot be closed by the text inside it.
    return textwrap.indent(text, "    ")
