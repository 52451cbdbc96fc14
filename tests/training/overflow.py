"""A program on two replicas: a float16 step that overflows on the second, then a sound one, then
the row weights of a batch that they share."""

import json

import numpy as np
import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

import keras  # noqa: E402

from zoo import training  # noqa: E402
from zoo._core import distribution  # noqa: E402
from zoo.training.optimizer import make_optimizer  # noqa: E402

distribution.use_all_devices()
training.choose_precision("mixed_float16")
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
model.compile(make_optimizer(training.TrainingSettings(warmup_steps=0), model), "mse")
seen = []
for second in (1000.0, 0.01):
    model.fit(np.array([[0.01], [second]]), np.zeros((2, 1)), shuffle=False, verbose=0)
    seen.append(
        [float(model.weights[0].numpy()[0, 0]), float(model.optimizer.dynamic_scale.numpy())]
    )
batch = {"target": np.array([[5, 2], [6, 2], [2, 0]]), "weight": np.array([3.0, 0.0, 0.5])}
seen.append(distribution.make_batch_sharder(pad_id=0)(batch)["weight"].tolist())
print(json.dumps(seen))
