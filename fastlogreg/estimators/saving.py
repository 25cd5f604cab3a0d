"""The saved form of a model: its parameters and fitted attributes, as plain data, and a version."""

from typing import Any

FORMAT_VERSION = 1
KEY = "_fastlogreg_format"


class Versioned:
    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), KEY: FORMAT_VERSION}  # type: ignore[dict-item]

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state[KEY] > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved in format {state[KEY]}, and this fastlogreg reads formats "
                f"up to {FORMAT_VERSION}. Upgrade fastlogreg."
            )
        vars(self).update({name: value for name, value in state.items() if name != KEY})
