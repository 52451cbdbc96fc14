"""A whole kind of model in one module: it weighs a text's length. docs/contributing.md cites it."""

import dataclasses

import keras
import numpy as np
import tensorflow as tf

from zoo.decoding.program import Input, Program, Score
from zoo.export.check import Probe
from zoo.inference.engine import RunOptions
from zoo.inference.pipeline import Pipeline
from zoo.kinds.base import Kind
from zoo.pretrained.stored import StoredModel
from zoo.training.evaluation import Evaluator


@dataclasses.dataclass(frozen=True)
class Config:
    start: float = 1.0


class Network(keras.Model):
    def __init__(self, config):
        super().__init__()
        self.config = config
        self.factor = self.add_weight((), keras.initializers.Constant(config.start))

    def architecture(self):
        return {"config": dataclasses.asdict(self.config)}


class Processor:
    def prompt(self):
        return []


@dataclasses.dataclass(frozen=True)
class CounterModel(StoredModel):
    tokenizer: None = None
    unit: str = ""
    kind_name = "counter"

    def __post_init__(self):
        """It has no tokenizer to check."""

    def _processor(self):
        return Processor()


class Programs:
    def __init__(self, stored):
        self.models = [stored.model]

    def options(self, defaults, changes):
        return defaults

    def build(self, name):
        def count(inputs):
            return {"count": keras.ops.sum(inputs["source"], axis=1) * self.models[0].factor}

        return Program(count, {"source": Input((None,), "float32")})


class Counter(Pipeline):
    verb, programs_class = "count", Programs

    def __init__(self, stored, **options):
        super().__init__(stored, RunOptions(), options)

    def __call__(self, texts):
        rows = [{"source": np.ones(len(text))} for text in texts]
        found = self.engine.run(Score(0.0), rows, self.run_options)
        return [f"{row['count']:g} {self.stored.unit}" for row in found]


class Service:
    signatures = ("serving_default",)

    def __init__(self, pipeline):
        self.pipeline, self.root = pipeline, tf.Module()
        self.root.factor = pipeline.model.factor.value

    def functions(self):
        @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "text")])
        def serve(text):
            lengths = tf.cast(tf.strings.length(text), tf.float32)
            return {"score": lengths * self.root.factor, "status": tf.fill(tf.shape(text), "ok")}

        return {"serving_default": serve}

    def probes(self):
        expected = {"score": [float(self.pipeline(["abc"])[0].split()[0])]}
        return [Probe("serving_default", {"text": np.array([b"abc"], object)}, expected)]

    def card_rows(self):
        return ["| `serving_default` | text | |"]


class CounterKind(Kind):
    description = "a counter"
    config_class, stored_class, pipeline_class = Config, CounterModel, Counter

    def settings(self, stored):
        return {"unit": stored.unit}

    def read_settings(self, folder, config, design):
        return {"unit": config.need("unit", str)}

    def build_network(self, design):
        return Network(design.config)

    def read_examples(self, loaded, data):
        return data.corpus

    def evaluator(self, loaded, examples, tokenize=None):
        def score(outputs):
            return {"right": sum(map(str.__eq__, outputs, examples.targets))}

        return Evaluator(lambda: (loaded(examples.sources), {}), score, [1])

    def service(self, loaded, xla):
        return Service(loaded)


KIND = CounterKind()
