"""`python -m pipeline STAGE [VALUES...]` runs one stage of dvc.yaml, or one cell of its matrix."""

import gc
import sys
from importlib import import_module
from pathlib import Path

# A checkout runs its own library, even if it is a copy of the one that is installed.
if Path("src/lpcsm").exists():
    sys.path.insert(0, str(Path("src").resolve()))

from lpcsm import usage
from lpcsm.errors import exit_with_message
from pipeline.stage import Stage

# Importing torch and mlflow makes a million lasting objects, which are not worth rescanning.
gc.set_threshold(200_000, 50, 50)

name, *values = sys.argv[1:]
# The stage's code is imported only once its fingerprint is taken.
with exit_with_message(), (stage := Stage(name, values)).guarded():
    module = name if Path(f"pipeline/{name}.py").exists() else name.partition("_")[0]
    import_module(f"pipeline.{module}").run(stage)
usage.write_if_asked()
gc.freeze()  # Or Python would scan those objects once more as it exits.
