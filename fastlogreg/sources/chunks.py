"""Numeric columns that lie in several pieces of memory, as Arrow's and polars' often do."""

from collections.abc import Sequence

import numpy as np

SHORTEST = 1024  # mean rows of a chunk: shorter ones cost more to visit than to join


class Chunks:
    """One column, in contiguous arrays of one dtype."""

    def __init__(self, arrays: Sequence[np.ndarray]) -> None:
        self.arrays = [array for array in arrays if len(array)]
        self.dtype, self.itemsize = arrays[0].dtype, arrays[0].itemsize
        self.strides = (self.itemsize,)
        self.bounds = np.cumsum([0, *map(len, self.arrays)])

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        owners = self.bounds.searchsorted(rows, "right") - 1
        values = np.empty(len(rows), self.dtype)
        for owner in set(owners.tolist()):
            own = owners == owner
            values[own] = self.arrays[owner][rows[own] - self.bounds[owner]]
        return values

    def origins(self, rows: np.ndarray) -> np.ndarray:
        """For the chunk of each of these rows, the address that the column's row 0 would have."""
        addresses = np.array([array.ctypes.data for array in self.arrays])
        origins = addresses - self.itemsize * self.bounds[:-1]
        return origins[self.bounds.searchsorted(rows, "right") - 1]


def locate(columns: Sequence[np.ndarray | Chunks], n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut the rows wherever any column is cut. Gives the segments' ends and origins."""
    cuts = [column.bounds for column in columns if isinstance(column, Chunks)]
    bounds = np.unique(np.concatenate(cuts)) if cuts else np.array([0, n_rows])
    origins = np.empty((len(bounds) - 1, len(columns)), np.int64)
    for j, column in enumerate(columns):
        if isinstance(column, Chunks):
            origins[:, j] = column.origins(bounds[:-1])
        else:
            origins[:, j] = column.ctypes.data
    return bounds[1:], origins
