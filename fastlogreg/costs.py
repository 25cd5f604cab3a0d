"""Machine constants, in rough processor cycles on one core unless they say otherwise.

They were measured on an AMD EPYC with AVX-512. They only choose between methods and cut work into
parts, so a value that is wrong for another machine costs time there, and never accuracy.
"""

# Threads
PART_COST = 150_000  # less work than this does not repay waking a thread
LAUNCH_COST = 400_000_000  # Python must regain control this often, to answer Ctrl-C
SPINS_BEFORE_SLEEP = 50_000  # turns of a waiting thread's loop: about a millisecond
SPINS_BEFORE_YIELD = 128  # a few microseconds
FAN_OUT = 8  # helpers that one thread wakes, so that 64 threads start in two rounds

# Passes
CALL_COST = 250_000  # the Python around one pass
COEFFICIENT_COST = 100  # the NumPy arithmetic on one coefficient that goes with a pass
READ_COST = 25  # fetching and decoding rows, in passes over the same rows in memory
VALUE_COST = 3  # one value of an element-wise loop
SOFTMAX_ROW_COST = 40  # one row of a softmax, beside its values
SCALED_ROW_COST = 8  # one row of coefficients under a diagonal model, beside its values
PART_SUM_COST = 25  # the least work for each value of a part's own sums, which must be added up
BATCH_COST = 8 * CALL_COST  # the Python around one step of SGD
STEP_COST = 500  # a compiled step of SGD, beside its rows
SCATTERED_PASSES = 12  # an epoch of compiled steps, in passes: its rows are out of order

# Passes as array operations
SMALL_DATA = 1 << 17  # values of X, up to which nothing is compiled
SPARSE_VALUE = 6  # dense values that take as long as one of a sparse matrix
SPARSE_CALL = 50_000  # and as long as SciPy's Python around one product
BATCH_PART_COST = 30_000  # the least work that is worth a part of a batch, between two waits
LEAST_ASCENT_COST = 20 * CALL_COST  # of a pass. Below it, dual ascent would not repay its set-up

# Coordinate descent
COLUMN_ENTRY_COST = 3  # reading one entry of a sparse column, with its row's value
DENSE_ENTRY_COST = 0.3  # and of a dense column
MARGIN_COST = 15  # the loss and derivatives of one margin

# A device, in the cycles that one core would go through meanwhile. Estimated for an NVIDIA H100
DEVICE_CALL_COST = 1_500_000  # launching the operations of one pass
DEVICE_STEP_COST = 1_500_000  # and those of one matrix-free step
DEVICE_SPEED = 200  # times one core's, on arrays of coefficients

# Linear algebra
FACTOR_CALL_COST = 100_000  # the Python around one factorisation
ENTRY_COST = 60  # assembling and copying one entry of a Hessian
CUBE_COST = 1 / 20  # a Cholesky factorisation, for each unit of its size cubed
QR_COST = 1 / 2  # a QR factorisation, for each unit of rows times columns squared
DENSE_SPEED_UP = 8  # of a value in BLAS's products, over a stored one in SciPy's sparse ones


def dense_row_cost(n_bytes: int, n_scores: int) -> float:
    """The numeric columns of one row in a gradient pass."""
    products = 0 if n_scores == 1 else (n_bytes + 64) * n_scores / 40
    return 6 + n_bytes / 8 + products + 3 * n_scores


def dense_gram_cost(n_columns: int, itemsize: int) -> float:
    """The numeric columns of one row in one Gram matrix."""
    return 8 + n_columns * (n_columns / 2 + 24) * itemsize / 70


def array_row_cost(n_values: float, n_scores: int, dense: bool) -> float:
    """One row in a gradient pass that is made of array operations."""
    products = n_values * (1.2 + n_scores / 4 if dense else 6 + 3 * n_scores)
    return 40 + 20 * n_scores + products


def array_gram_cost(n_rows: int, n_values: float, dense: bool) -> float:
    """One Gram matrix of all rows, which have `n_values` each."""
    if dense:
        return 5_000 + n_rows * n_values * (3 + n_values / 12)
    return 300_000 + n_rows * n_values * (10 + 8 * n_values)


def device_row_cost(n_columns: int, itemsize: int, n_scores: int) -> float:
    """One row in a gradient pass on a device: its reads, its products and its margins."""
    return itemsize * (n_columns * (60 + n_scores) + 300 * n_scores + 400) / 16_000


def device_gram_cost(n_columns: int, itemsize: int) -> float:
    return itemsize * n_columns * (n_columns + 200) / 32_000


def device_inverse_cost(n_matrices: int, size: int) -> float:
    return 2 * DEVICE_CALL_COST + 10_000 * size + n_matrices * size**3 / 200


def category_row_cost(n_categories: int, n_scores: int) -> float:
    return n_categories * (2 + 4 * n_scores)


def category_gram_cost(n_categories: int, n_numeric: int) -> float:
    return 2.5 * n_categories * (1 + n_numeric + n_categories / 2)


def sparse_row_cost(n_entries: float, n_scores: int) -> float:
    return 25 + 4 * n_scores + n_entries * (4 if n_scores == 1 else 4 + n_scores)


def sparse_gram_cost(n_entries: float, n_entries_squared: float) -> float:
    """From the means of both over the rows."""
    return 20 + 4 * n_entries + 2 * n_entries_squared
