"""A fault of ncnn, with only its API: python ncnn_faults.py nan

It exits with 0 if the fault shows.
"""

import pathlib
import sys
import tempfile

import ncnn
import numpy as np

network = ncnn.Net()
with tempfile.TemporaryDirectory() as folder:
    description, weights = pathlib.Path(folder, "lstm.param"), pathlib.Path(folder, "lstm.bin")
    description.write_text("7767517\n2 2\nInput x 0 1 x\nLSTM lstm 1 1 x y 0=4 1=16\n")
    # Each array follows a tag of zero, for float32.
    weights.write_bytes(b"".join(bytes(4) + np.ones(size, np.float32).tobytes() for size in (16, 16, 64)))
    network.load_param(str(description))
    network.load_model(str(weights))
extractor, data = network.create_extractor(), np.float32([[np.nan]])
extractor.input("x", ncnn.Mat(data).clone())
got = np.array(extractor.extract("y")[1])
print(f"got {np.ravel(got)}, expected NaN")
sys.exit(int(np.isnan(got).all()))
