"""Blocks of a Hessian, inverted on a device so that each solve is one batched product."""

import numpy as np

from ..devices import Array, beside, namespace
from .linear import TINY

DAMPING = 1e-5  # of the diagonal. Nothing checks the inverse, so it must well exceed rounding


class Inverses:
    def __init__(
        self, grams: Array, ridge: np.ndarray, groups: list[tuple[np.ndarray, float]] | None
    ) -> None:
        """With `groups` of classes, each has its share of the one Gram matrix."""
        xp, self._members = namespace(grams), None
        if groups is not None:
            members = np.zeros((len(groups), 1, sum(len(classes) for classes, _ in groups)))
            for member, (classes, _) in zip(members, groups, strict=True):
                member[0, classes] = 1
            self._members = beside(members, grams)
            grams = beside(np.array([share for _, share in groups])[:, None, None], grams) * grams
        identity = xp.eye(len(ridge), dtype=grams.dtype, device=grams.device)
        blocks = grams + identity * beside(ridge + TINY, grams)
        roots = xp.linalg.diagonal(blocks) ** -0.5
        scales = roots[:, :, None] * roots[:, None, :]
        self._inverses = xp.linalg.inv(blocks * scales + DAMPING * identity) * scales

    def solve(self, right: Array) -> Array:
        given, xp = beside(right, self._inverses), namespace(self._inverses)
        if self._members is None:
            return beside((self._inverses @ given.T[:, :, None])[:, :, 0].T, right)
        return beside(xp.sum((self._inverses @ given) * self._members, axis=0), right)
