"""The public maths functions on large arrays, against SciPy's."""

from importlib import import_module

import numpy as np
import pytest
from scipy import special

from bench.contests import US
from bench.recorder import OURS

SECTION = "Functions"
pytestmark = pytest.mark.profiles("full", "quick", "tiny")


@pytest.mark.parametrize("contender", [US, "scipy"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("name", "scipy_name", "options"),
    [("sigmoid", "expit", {}), ("softmax", "softmax", {"axis": 1})],
    ids=["sigmoid", "softmax"],
)
def test_function(record, rows, name, scipy_name, options, dtype, contender):
    margins = 3 * np.random.default_rng(0).standard_normal((rows(1_000_000), 10), dtype)
    reference = getattr(special, scipy_name)
    function = getattr(import_module(OURS), name) if contender == OURS else reference
    workload = f"{name}, {dtype}"
    result = record.time(
        lambda: function(margins, **options), workload, contender, X=margins, target=2
    )
    np.testing.assert_allclose(result[:1000], reference(margins[:1000], **options), rtol=1e-5)
