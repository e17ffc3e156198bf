"""Runs the suite. TRITON and BERTH in the environment each hold an HTTP and a gRPC address."""

import sys
import unittest
from pathlib import Path

from harness import Differential

result = unittest.TextTestRunner().run(unittest.defaultTestLoader.discover(Path(__file__).parent))
sys.stdout.write(f"compared {Differential.compared} calls\n")
sys.exit(not result.wasSuccessful() or not Differential.compared)
