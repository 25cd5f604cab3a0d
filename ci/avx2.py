"""Run the kernels' tests with the target held to AVX2, whose vectors are half as wide as AVX-512's.

It needs an x86-64 processor that has AVX2.
"""

import os
import sys

from environment import project_python, run

IS_NARROW = "from fastlogreg.kernels.runtime.simd import REGISTER_BYTES as n; assert n == 32"

if __name__ == "__main__":
    python = project_python("test")
    os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    run(python, "-c", IS_NARROW)
    tests = "tests/test_kernels.py", "tests/test_functions.py"
    run(python, "-m", "pytest", *tests, "-n", "auto", "-p", "no:benchmark", *sys.argv[1:])
