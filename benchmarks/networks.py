"""CNN-LSTM training beside Keras, and IHNN prediction, in rows a second.

    python -m venv peer && peer/bin/pip install keras tensorflow-cpu
    python benchmarks/networks.py KDDTrain+.txt --peer peer/bin/python

Keras runs in its own environment, where this file is its driver too. Both sides train the same layers on the
same 24 features with Adam in batches of 128, and validate on a tenth of the rows after each epoch.
Building and compiling are left out of both: Keras's first epoch, and a short first fit of ours.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ROWS, FEATURES, EPOCHS, BATCH = 50_000, 24, 3, 128
TRAINING_ROWS = ROWS * 9 // 10


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def keras_rate(X, y):
    import keras
    from keras import layers

    network = keras.Sequential(
        [
            keras.Input((FEATURES, 1)),
            layers.GaussianNoise(0.01),
            layers.Conv1D(64, 3, padding="same", activation="relu"),
            layers.MaxPooling1D(2, padding="same"),
            layers.LSTM(64),
            layers.Dense(64, activation="relu"),
            layers.Dense(2, activation="softmax"),
        ]
    )
    network.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    steps = X[:, :, None].astype(np.float32)

    def fit(epochs):
        network.fit(steps, y, batch_size=BATCH, epochs=epochs, validation_split=0.1, verbose=0)

    fit(1)
    return TRAINING_ROWS * EPOCHS / seconds(lambda: fit(EPOCHS))


def seawall_rate(X, y):
    from seawall.learn import NetworkClassifier

    network = NetworkClassifier(
        "cnn-lstm", noise=0.01, batch_size=BATCH, epochs=EPOCHS, device="cpu", random_state=0
    )
    network.fit(X[:1000], y[:1000])
    return TRAINING_ROWS * EPOCHS / seconds(lambda: network.fit(X, y))


def compare_training(data, peer, runs):
    import seawall

    y = data.y[:ROWS]
    prepare = seawall.recipe("cnn-lstm", selector="correlation", settings={"select.min_features": FEATURES})[
        :-1
    ]
    X = prepare.fit_transform(data.X[:ROWS], y)[:, :FEATURES]
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        np.savez(rows := Path(folder, "rows.npz"), X=X, y=y)
        for _ in range(runs):
            ours.append(seawall_rate(X, y))
            if peer:
                done = subprocess.run(
                    [peer, __file__, rows, "--keras"], capture_output=True, text=True, check=True
                )
                theirs.append(float(done.stdout))
    print(f"CNN-LSTM training, seawall: {np.median(ours):,.0f} rows/s")
    if peer:
        ratio = np.median(ours) / np.median(theirs)
        print(f"CNN-LSTM training, Keras:   {np.median(theirs):,.0f} rows/s; ratio {ratio:.2f}")


def time_ihnn(data, runs):
    import seawall

    for y in (data.y, data.families.to_numpy(), data.labels.to_numpy()):
        pipeline = seawall.recipe("gscso-ihnn").fit(data.X[:ROWS], y[:ROWS])
        rate = data.X.height / np.median([seconds(lambda p=pipeline: p.predict(data.X)) for _ in range(runs)])
        print(f"gscso-ihnn prediction, whole pipeline, {len(pipeline.classes_)} classes: {rate:,.0f} rows/s")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", help=f"a labelled table of at least {ROWS:,} rows")
    parser.add_argument("--peer", help="a Python that has Keras")
    parser.add_argument("--runs", type=int, default=3, help="the median of this many is printed")
    parser.add_argument("--keras", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.keras:
        print(keras_rate(**np.load(options.data)))
        return
    import seawall

    data = seawall.load_dataset(options.data)
    if data.X.height < ROWS:
        parser.error(f"{options.data} has only {data.X.height:,} rows")
    compare_training(data, options.peer, options.runs)
    time_ihnn(data, options.runs)


if __name__ == "__main__":
    main()
