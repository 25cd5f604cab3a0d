"""Install a wheel, an sdist and a git URL outside the checkout, with no extras, and use each."""

import tempfile
from pathlib import Path

from environment import ROOT, install, run

USE = """
import importlib.metadata, importlib.resources, sys
import fastlogreg
assert fastlogreg.__file__.startswith(sys.prefix)
assert importlib.metadata.version("fastlogreg") == fastlogreg.__version__
assert (importlib.resources.files("fastlogreg") / "py.typed").is_file()
model = fastlogreg.LogisticRegression().fit([[0.0], [1.0], [2.0], [3.0]], [0, 0, 1, 1])
assert model.predict([[0.0], [3.0]]).tolist() == [0, 1]
needs = {
    "plot": lambda: fastlogreg.plot.loss_curve(model),
    "parquet": lambda: fastlogreg.parquet_batches("."),
}
for extra, call in needs.items():
    try:
        call()
    except ImportError as error:
        assert f"fastlogreg[{extra}]" in str(error)
    else:
        raise AssertionError(f"{extra} worked without its extra")
print("works:", fastlogreg.__file__)
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        run(install(folder / "build", "build"), "-m", "build", "--outdir", folder / "dist", ROOT)
        sources = [*map(str, sorted((folder / "dist").iterdir())), f"git+{ROOT.as_uri()}"]
        for number, source in enumerate(sources):
            run(install(folder / f"clean-{number}", source), "-c", USE, cwd=folder)
