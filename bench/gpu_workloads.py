"""Data that is made on a GPU with PyTorch, and its objective in float64."""

from typing import NamedTuple

import torch

ROWS_AT_ONCE = 1 << 16


class OnGpu(NamedTuple):
    X: torch.Tensor
    y: torch.Tensor
    C: float = 1.0

    def value(self, model):
        """The objective, by code that shares nothing with the package."""
        coef, intercept = (
            torch.as_tensor(part, device=self.X.device).double()
            for part in (model.coef_, model.intercept_)
        )
        loss = 0.0
        for X, y in zip(self.X.split(ROWS_AT_ONCE), self.y.split(ROWS_AT_ONCE), strict=True):
            margins = X.double() @ coef.T + intercept
            if len(coef) == 1:
                margins = torch.cat([torch.zeros_like(margins), margins], dim=1)
            loss += torch.nn.functional.cross_entropy(margins, y, reduction="sum")
        return float(self.C * loss + (coef**2).sum() / 2)


def correlated(n_rows, n_columns, rho, n_classes=2):
    """As `synthetic.dense`."""
    torch.manual_seed(0)
    places = torch.arange(n_columns)
    root = torch.linalg.cholesky(rho ** (places[:, None] - places).abs().double()).float()
    X = torch.randn(n_rows, n_columns) @ root.T
    margins = X @ torch.randn(n_columns, 1 if n_classes == 2 else n_classes)
    margins *= 2 / margins.std(dim=0)
    if n_classes == 2:
        return OnGpu(X, (torch.rand(n_rows) < margins[:, 0].sigmoid()).long())
    return OnGpu(X, torch.multinomial(margins.softmax(dim=1), 1)[:, 0])


def embeddings(n_rows, n_columns, n_classes, length, C):
    """Rows of one length, with a common direction, a falling spectrum and overlapping classes."""
    torch.manual_seed(0)
    y = torch.randperm(n_rows) % n_classes
    X = (torch.randn(n_classes, n_columns) * 4 / n_columns**0.5)[y]
    X += torch.randn(n_rows, n_columns)
    spectrum = torch.arange(1, n_columns + 1) ** -0.5
    X = X @ (spectrum[:, None] * torch.linalg.qr(torch.randn(n_columns, n_columns)).Q)
    X += torch.randn(n_columns) * (spectrum.norm() / n_columns**0.5)
    X *= length / X.norm(dim=1, keepdim=True)
    return OnGpu(X, y, C)


WORKLOADS = {
    "tall_28": lambda: correlated(20_000_000, 28, 0.5),
    "tall_100": lambda: correlated(5_000_000, 100, 0.9),
    "wide": lambda: correlated(200_000, 1000, 0.8),
    "softmax": lambda: correlated(500_000, 54, 0.5, 7),
    "embeddings_100": lambda: embeddings(50_000, 768, 100, 5, C=1.0),
    "embeddings_1000": lambda: embeddings(30_000, 512, 1000, 1, C=10.0),
    "embeddings_imagenet": lambda: embeddings(1_280_000, 768, 1000, 5, C=1.0),
}


def load(name):
    with torch.device("cuda"):
        return WORKLOADS[name]()
