"""Small matrix products on cache-sized tiles, blocked for registers.

Both dense layouts are made of these two. Operands are padded with zeros (see `padded`), so no
loop has a remainder. Sums run in the tile's dtype, and are added to `out` in its own.
"""

from typing import Any

from .runtime.compilation import inlined, kernel
from .runtime.memory import add_to, at, load
from .runtime.simd import four_totals, lanes, splat

BLOCK = 4  # rows that a product takes at once
SPAN = 32  # values that it takes at once along a row, at most: two registers of float32


@inlined
def padded(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


@kernel
def dots(A: Any, B: Any, out: Any, n_a: int, n_b: int, length: int, upper: bool) -> None:
    """out[a, b] += A[a, :length] @ B[b, :length]; with `upper`, skip blocks with b < a."""
    for b in range(0, n_b, BLOCK):
        if n_a == 1:
            s0 = s1 = s2 = s3 = splat(0, B)
            for t in range(0, length, lanes(B)):
                x = load(A, (0, t))
                s0 += x * load(B, (b, t))
                s1 += x * load(B, (b + 1, t))
                s2 += x * load(B, (b + 2, t))
                s3 += x * load(B, (b + 3, t))
            add_to(out, (0, b), four_totals(s0, s1, s2, s3))
            continue
        for a in range(0, b + BLOCK if upper else n_a, 2):
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0, B)
            for t in range(0, length, lanes(B)):
                x, y = load(A, (a, t)), load(A, (a + 1, t))
                b0, b1 = load(B, (b, t)), load(B, (b + 1, t))
                b2, b3 = load(B, (b + 2, t)), load(B, (b + 3, t))
                s0, s1, s2, s3 = s0 + x * b0, s1 + x * b1, s2 + x * b2, s3 + x * b3
                t0, t1, t2, t3 = t0 + y * b0, t1 + y * b1, t2 + y * b2, t3 + y * b3
            add_to(out, (a, b), four_totals(s0, s1, s2, s3))
            add_to(out, (a + 1, b), four_totals(t0, t1, t2, t3))


@kernel
def combine_one(A: Any, B: Any, out: Any, n_b: int, width: int) -> None:
    """out[0, :width] += A[0, :n_b] @ B[:n_b, :width]."""
    for j in range(0, width, lanes(B)):
        s0 = s1 = s2 = s3 = splat(0, B)
        for b in range(0, n_b, BLOCK):
            s0 += at(A, (0, b)) * load(B, (b, j))
            s1 += at(A, (0, b + 1)) * load(B, (b + 1, j))
            s2 += at(A, (0, b + 2)) * load(B, (b + 2, j))
            s3 += at(A, (0, b + 3)) * load(B, (b + 3, j))
        add_to(out, (0, j), (s0 + s1) + (s2 + s3))


@kernel
def combine(A: Any, B: Any, out: Any, n_a: int, n_b: int, width: int, upper: bool) -> None:
    """out[a, :width] += A[a, :n_b] @ B[:n_b, :width]; with `upper`, skip blocks left of a."""
    step = lanes(B)
    for j in range(0, width, 2 * step):
        for a in range(0, min(n_a, j + 2 * step) if upper else n_a, BLOCK):
            s0 = s1 = s2 = s3 = t0 = t1 = t2 = t3 = splat(0, B)
            for b in range(n_b):
                x, y = load(B, (b, j)), load(B, (b, j + step))
                a0, a1, a2, a3 = (
                    at(A, (a, b)),
                    at(A, (a + 1, b)),
                    at(A, (a + 2, b)),
                    at(A, (a + 3, b)),
                )
                s0, s1, s2, s3 = s0 + a0 * x, s1 + a1 * x, s2 + a2 * x, s3 + a3 * x
                t0, t1, t2, t3 = t0 + a0 * y, t1 + a1 * y, t2 + a2 * y, t3 + a3 * y
            _add_pair(out, a, j, s0, t0)
            _add_pair(out, a + 1, j, s1, t1)
            _add_pair(out, a + 2, j, s2, t2)
            _add_pair(out, a + 3, j, s3, t3)


@inlined
def _add_pair(out: Any, row: int, column: int, first: Any, second: Any) -> None:
    add_to(out, (row, column), first)
    add_to(out, (row, column + lanes(first)), second)
