"""Usage: triton_client.py HOST:PORT TOKEN MODELS_FOLDER. Compares what tritonclient gets with onnxruntime."""

import itertools
import sys
import time
import unittest

import numpy as np
import onnxruntime
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

ADDRESS, TOKEN, MODELS = sys.argv[1:]
RANDOM = np.random.default_rng(1)
X = {"x": RANDOM.standard_normal((3, 40), np.float32)}
TYPES = {
    "half": np.array([0.25, 60000], np.float16),
    "whole": np.array([3, -4], np.int32),
    "long": np.array([2**53 + 1, -(2**61)], np.int64),
    "byte": np.array([0, 255], np.uint8),
    "flag": np.array(True),
}


def bearer():
    """A new dict each time, since tritonclient writes its own headers into it."""
    return {"Authorization": f"Bearer {TOKEN}"}


def inputs(feeds, binary=True):
    def one(name, value):
        given = triton.InferInput(name, list(value.shape), np_to_triton_dtype(value.dtype))
        return given.set_data_from_numpy(value, binary_data=binary)

    return [one(name, value) for name, value in feeds.items()]


def reference(model, feeds):
    session = onnxruntime.InferenceSession(f"{MODELS}/{model}.onnx")
    return {port.name: value for port, value in zip(session.get_outputs(), session.run(None, feeds))}


class Client(unittest.TestCase):
    def setUp(self):
        self.client = triton.InferenceServerClient(ADDRESS, concurrency=8)
        self.addCleanup(self.client.close)

    def check(self, result, expected):
        for name, value in expected.items():
            if value.dtype.kind == "f":
                np.testing.assert_allclose(result.as_numpy(name), value, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(result.as_numpy(name), value, strict=True)

    def test_health_and_metadata(self):
        client = self.client
        self.assertTrue(client.is_server_live() and client.is_server_ready())
        self.assertTrue(client.is_model_ready("dense", "1", headers=bearer()))
        self.assertFalse(client.is_model_ready("other", headers=bearer()))
        self.assertIn("binary_tensor_data", client.get_server_metadata(bearer())["extensions"])
        self.assertEqual(client.get_model_metadata("dense", headers=bearer())["inputs"][0]["shape"], [-1, 40])
        config = client.get_model_config("dense", headers=bearer())
        self.assertEqual(config["input"], [{"name": "x", "data_type": "TYPE_FP32", "dims": [-1, 40]}])
        self.assertEqual([it["name"] for it in client.get_model_repository_index(bearer())], ["dense", "dtypes"])

    def test_every_encoding(self):
        expected = reference("dense", X)
        for case in itertools.product([True, False], [True, False], [None, "gzip", "deflate"]):
            binary_in, binary_out, compression = case
            with self.subTest(case):
                result = self.client.infer(
                    "dense",
                    inputs(X, binary_in),
                    outputs=[triton.InferRequestedOutput(name, binary_data=binary_out) for name in expected],
                    request_id="7",
                    priority=1,
                    headers=bearer(),
                    request_compression_algorithm=compression,
                    response_compression_algorithm=compression,
                )
                self.check(result, expected)
                self.assertEqual(result.get_response()["id"], "7")

    def test_types(self):
        expected = reference("dtypes", TYPES)
        for outputs in [None, [triton.InferRequestedOutput(name, binary_data=False) for name in expected]]:
            self.check(self.client.infer("dtypes", inputs(TYPES), outputs=outputs, headers=bearer()), expected)

    def test_concurrent_requests(self):
        batches = [{"x": RANDOM.standard_normal((rows, 40), np.float32)} for rows in range(1, 9)]
        pending = [self.client.async_infer("dense", inputs(feeds), headers=bearer()) for feeds in batches]
        for feeds, request in zip(batches, pending):
            self.check(request.get_result(), reference("dense", feeds))

    def test_reconnects_after_the_server_closes_an_idle_connection(self):
        self.assertTrue(self.client.is_server_live())
        time.sleep(3)
        self.check(self.client.infer("dense", inputs(X), headers=bearer()), reference("dense", X))

    def test_timings(self):
        result = self.client.infer("dense", inputs(X), headers={**bearer(), "X-Mode": "3"})
        self.check(result, reference("dense", X))
        self.assertGreater(result.get_response()["parameters"]["perf_median_ms"], 0)

    def test_refusals(self):
        with self.assertRaisesRegex(InferenceServerException, "401.*token"):
            self.client.infer("dense", inputs(X))
        with self.assertRaisesRegex(InferenceServerException, "400.*classification"):
            top = [triton.InferRequestedOutput("y", class_count=3)]
            self.client.infer("dense", inputs(X), outputs=top, headers=bearer())
        with self.assertRaisesRegex(InferenceServerException, "400.*shared_memory"):
            shared = triton.InferInput("x", [1, 40], "FP32").set_shared_memory("region", 160)
            self.client.infer("dense", [shared], headers=bearer())


unittest.main(argv=sys.argv[:1])
