"""Fit and predict on more than 2**31 values, in both orders. Too large for the tests: 3 GB."""

from environment import project_python, run

# Many copies of some rows have the optimum of one weighted copy. The last rows differ,
# and lie wholly past element 2**31.
CHECK = """
import numpy as np
from fastlogreg import LogisticRegression
from tests.reference import Reference, make_data

X, y = make_data(20_000, 100)
X, copies = np.round(20 * X).astype(np.int8), 1200
distinct, labels = X, np.r_[y[:10_000], 1 - y[10_000:]]
weights = np.repeat([2 * copies - 100, 100], 10_000)
reference = Reference(distinct, labels, weight=weights)
for order in "CF":
    huge = np.empty((copies * 20_000, 100), np.int8, order)
    targets = np.empty(len(huge), np.int8)
    for copy in range(2 * copies):
        rows = slice(0, 10_000) if copy < weights[0] else slice(10_000, None)
        place = slice(copy * 10_000, (copy + 1) * 10_000)
        huge[place], targets[place] = distinct[rows], labels[rows]
    assert huge.size > 2**31
    model = LogisticRegression().fit(huge, targets)
    gap = reference.gap(model)
    assert gap <= 1e-6
    assert np.array_equal(model.predict(huge)[-10_000:], model.predict(distinct[10_000:]))
    print(f"order {order}: {huge.size:,} values, gap {gap:.1e}")
    del huge
"""

if __name__ == "__main__":
    run(project_python(), "-c", CHECK)
