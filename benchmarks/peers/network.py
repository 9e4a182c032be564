"""The policy under onnxruntime, on one thread, as every peer runs it."""

import os

import numpy as np
import onnxruntime

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["POLICY"], options)
DTYPE = np.uint8 if "uint8" in session.get_inputs()[0].type else np.float32


def q_values(states):
    return session.run(["q_values"], {"state": np.asarray(states, DTYPE)})[0]


def answer(state=None, states=None):
    if states is None:
        values = q_values([state])[0]
        return {"action": int(values.argmax()), "q_values": values.tolist()}
    values = q_values(states)
    return {"actions": values.argmax(1).tolist(), "q_values": values.tolist()}
