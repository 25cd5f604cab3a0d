"""The one way in which the package warns."""

import inspect
import warnings

INSIDE = f"{__package__}.", "sklearn.callback.", "contextlib"  # the last two wrap our functions


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in the package this is called."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(INSIDE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
