"""VERBOSE: three epochs, and then two more from `initial_epoch`."""

import sys

import keras
import numpy
import truth

x = numpy.random.default_rng(0).normal(size=(64, 4))
y = x.sum(1, keepdims=True)
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("sgd", loss="mse", metrics=["mae"])
witness = keras.callbacks.LambdaCallback(
    on_epoch_end=lambda epoch, logs: truth.note(int(model.optimizer.iterations), logs)
)
settings = {"batch_size": 8, "validation_data": (x, y), "callbacks": [witness], "verbose": int(sys.argv[1])}
model.fit(x, y, epochs=3, **settings)
model.fit(x, y, epochs=5, initial_epoch=3, **settings)
