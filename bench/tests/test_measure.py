import unittest

from harness.measure import gpu_metrics


class Metrics(unittest.TestCase):
    def test_units_are_read_and_only_gpu_operators_are_summed(self):
        found = gpu_metrics(
            "GpuExec: metrics=[bytes_uploaded=1.50 B, launches=7, kernel_time=2.00ms]\n"
            "  FilterExec: metrics=[launches=100]\n"
            "GpuExec: metrics=[bytes_uploaded=500.0 M, kernel_time=500.00µs, launches=1.20 K]"
        )
        self.assertEqual(found["bytes_uploaded"], 2e9)
        self.assertEqual(found["launches"], 1207)
        self.assertAlmostEqual(found["kernel_time"], 0.0025)
