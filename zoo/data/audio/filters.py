"""FFmpeg's filters, which put decoded frames at their times and mix surround sound to mono."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from zoo._core.errors import ZooError
from zoo._core.lazy import lazy_import

av = lazy_import("av")

Block: TypeAlias = tuple[np.ndarray, int]  # `[samples, channels]`, and their rate
Filter: TypeAlias = tuple[str, str]  # the name and the arguments of one of FFmpeg's filters

DRIFT = 0.1  # seconds by which the samples may stray from the clock before they are put back
_CODEC_DELAY = 0.03  # seconds; a track that starts within this time starts at once
_LONGEST_FILL = 1  # seconds; `aresample` holds all the silence for a gap in memory
_MOST_CHANNELS = 64  # `aresample`'s limit
# What FFmpeg's command takes these channels for when a file, such as a plain WAV, does not say.
_USUAL_LAYOUTS = {"6 channels": "5.1", "8 channels": "7.1"}

# Fills gaps with silence, and drops samples that overlap.
_FOLLOW_CLOCK = [("aresample", f"async=1:min_hard_comp={DRIFT}")]
# This is FFmpeg's own mix with the centre, where the dialogue is, 3 dB louder. FFmpeg drops the
# LFE channel. We drop only its bass, since in a recording from six microphones it is a speaker.
_MIX = [
    ("highpass", "frequency=300:channels=LFE:precision=f32"),
    ("aresample", "center_mix_level=1:lfe_mix_level=0.35:rematrix_volume=0.707"),
    ("aformat", "sample_fmts=flt:channel_layouts=mono"),
]


class Filters:
    """Turns one track's frames into float blocks. Its rate and channels may change on the way.

    Args:
        mix: mix more than two channels to one, if their layout is known. Stereo is left to the
            caller, since FFmpeg's mix would cancel a channel that is wired the wrong way round.

    Attributes:
        seconds: the length of the blocks so far.
        dropped: the seconds of sound that were left out, because their times overlapped.
    """

    def __init__(self, mix: bool) -> None:
        self.seconds = 0.0
        self.dropped = 0.0
        self._mix = mix
        self._graph: Any = None
        self._form: tuple[str, str, int] | None = None  # that of the frames which the graph takes

    def push(self, frame: Any, time: float) -> Iterator[Block]:
        """Yields the blocks up to the end of a frame that starts at `time` seconds."""
        rate = frame.sample_rate
        form = (frame.format.name, frame.layout.name, rate)
        is_new = form != self._form or time - self.seconds > _LONGEST_FILL
        if is_new:
            yield from self.flush()
            self._graph = _graph_for(frame, self._mix)
            self._form = form
        frame.time_base = Fraction(1, rate)
        frame.pts = round(time * rate)
        self._graph.push(frame)
        blocks = list(self._pulled())
        self.dropped += max(frame.samples - sum(len(samples) for samples, _ in blocks), 0) / rate
        if is_new and blocks and time - self.seconds > _CODEC_DELAY:
            yield from self._counted(_silence(time - self.seconds, like=blocks[0]))
        yield from self._counted(iter(blocks))

    def flush(self) -> Iterator[Block]:
        """Yields what the filters still hold."""
        if self._graph is not None:
            self._graph.push(None)
            yield from self._counted(self._pulled())
        self._graph = self._form = None

    def _pulled(self) -> Iterator[Block]:
        while True:
            try:
                frame = self._graph.pull()
            except (BlockingIOError, EOFError):
                return
            yield frame.to_ndarray().reshape(frame.samples, -1), frame.sample_rate

    def _counted(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for samples, rate in blocks:
            self.seconds += len(samples) / rate
            yield samples, rate


def _silence(seconds: float, like: Block) -> Iterator[Block]:
    samples, rate = like
    for left in range(round(seconds * rate), 0, -rate):
        yield np.zeros((min(left, rate), samples.shape[1]), "float32"), rate


def _graph_for(frame: Any, mix: bool) -> Any:
    layout, channels = frame.layout.name, frame.layout.nb_channels
    if channels > _MOST_CHANNELS:
        raise ZooError(f"has {channels} channels; the limit is {_MOST_CHANNELS}")
    known_layout = _USUAL_LAYOUTS.get(layout, layout)
    # FFmpeg labels any 16 channels as hexadecagonal, and its mix would drop several of them.
    is_known = not known_layout.endswith(" channels") and known_layout != "hexadecagonal"
    if mix and channels > 2 and is_known:
        try:
            return _graph(frame, known_layout, _MIX + _FOLLOW_CLOCK)
        except av.FFmpegError:
            pass  # FFmpeg has no mix for this layout, so the caller takes the mean.
    return _graph(frame, layout, _FOLLOW_CLOCK)


def _graph(frame: Any, layout: str, filters: list[Filter]) -> Any:
    rate = frame.sample_rate
    source = f"sample_fmt={frame.format.name}:sample_rate={rate}:time_base=1/{rate}"
    # The output is interleaved: before 18.1.1, PyAV crashes on reading eight planes or more.
    chain = [
        ("abuffer", f"{source}:channel_layout={layout}"),
        *filters,
        ("aformat", "sample_fmts=flt"),
        ("abuffersink", ""),
    ]
    graph = av.filter.Graph()
    if hasattr(graph, "threads"):  # The oldest PyAV cannot set them.
        graph.threads = 1
    graph.link_nodes(*(graph.add(name, arguments) for name, arguments in chain)).configure()
    return graph
