"""The settings of a training run, and their defaults for each size of model."""

from dataclasses import dataclass
from typing import Any

from zoo._core.validation import bounded, check_fields, one_of

LORA_RATE = 1e-3  # Adapters are few and start at zero, so they tolerate a higher rate.
_TUNING: dict[str, Any] = {"validate_first": True}
# The tiny and small defaults were tuned on Multi30k; base and big follow Vaswani et al. 2017.
DEFAULTS: dict[str, dict[str, Any]] = {
    "tiny": {"steps": 16_000, "learning_rate": 5e-3, "r_drop": 0.75},
    "small": {"steps": 14_000, "learning_rate": 2e-3, "r_drop": 1.25},
    "base": {"steps": 100_000, "learning_rate": 7e-4, "warmup_steps": 4000},
    "big": {"steps": 300_000, "learning_rate": 5e-4, "warmup_steps": 4000},
    "parallel_tiny": {"steps": 16_000, "learning_rate": 3e-3, "batch_tokens": 9216},
    "parallel_small": {"steps": 5000, "learning_rate": 2e-3, "batch_tokens": 9216},
    "student": {"steps": 4000, "learning_rate": 2e-3, "batch_tokens": 1536, "warmup_steps": 100},
    "speech": {"steps": 3000, "learning_rate": 2e-3},
    "speech_student": {"steps": 1500, "learning_rate": 2e-3, "warmup_steps": 100},
    "speech_fine_tuning": _TUNING | {"steps": 500, "learning_rate": 1e-4, "label_smoothing": 0.0},
    "classification": {"steps": 1500, "learning_rate": 1e-3, "batch_tokens": 1024},
    "tagging": {"steps": 1500, "learning_rate": 4e-3, "batch_tokens": 1024},
    "backbone": {"steps": 500, "learning_rate": 5e-5, "batch_tokens": 512, "label_smoothing": 0.0},
    "text_to_text": {"steps": 3000, "learning_rate": 2e-3, "batch_tokens": 2048},
    "fine_tuning": _TUNING | {"steps": 1000, "learning_rate": 3e-4, "batch_tokens": 1024},
}


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """The hyperparameters of a training run, and how it is checkpointed.

    Attributes:
        steps: how many updates to make.
        learning_rate: AdamW's peak rate. `weight_decay` is its decay.
        label_smoothing, r_drop, ctc_weight: see `Seq2Seq.compile`.
        validate_first: also validate before the first step, and report the gain at the end.
        seed: for the weights, dropout, the held-out data and the order of batches.
        batch_tokens: the most source or target tokens in a batch, padding included.
        accumulate: batches for each update. `steps` counts updates.
        warmup_steps: by default an eighth of the run, at most 2000. `schedule` is the decay.
        checkpoint_every: steps between validations; by default a tenth of the run, at most 2000.
        patience: stop after this many validations with no new best.
        keep_best: how many checkpoints to keep, besides the last.
        average: end with the mean of this many best checkpoints, unless it validates worse.
        max_minutes: pause after this long. Training again in the same folder resumes the run.
        changed_data: what to do if the folder's unfinished run was trained on other examples:
            `"resume"` it on the new data, `"restart"` and delete its checkpoints, or `"refuse"`.

    Example:
        >>> from zoo import training
        >>> settings = training.TrainingSettings(steps=5000, learning_rate=5e-4, patience=3)
    """

    steps: int = bounded(1000, 1)
    batch_tokens: int = bounded(4608, 1, 2**20)
    learning_rate: float = bounded(1e-3, 1e-12, 10)
    warmup_steps: int | None = bounded(None, 0)
    schedule: str = one_of("cosine", "inverse_sqrt")
    accumulate: int = bounded(1, 1, 4096)
    weight_decay: float = bounded(0.01, 0, 1)
    label_smoothing: float = bounded(0.1, 0, 0.99)
    r_drop: float = bounded(0.0, 0, 100)
    ctc_weight: float = bounded(0.3, 0.01, 0.99)
    checkpoint_every: int | None = bounded(None, 1)
    patience: int | None = bounded(None, 1)
    keep_best: int = bounded(3, 1)
    average: int = bounded(1, 1)
    max_minutes: float | None = bounded(None, 0)
    changed_data: str = one_of("refuse", "resume", "restart")
    validate_first: bool = False
    seed: int = bounded(0, 0, 2**31 - 1)

    def __post_init__(self) -> None:
        check_fields(self)
