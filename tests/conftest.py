import os
import tempfile

import pytest
import torch
from filelock import FileLock
from samples import prose
from studies import StudyCopy

from lpcsm.data.vocabulary import sample_passages, train_tokenizer

os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DVC_NO_ANALYTICS": "1"}
for name in ("MLFLOW_TRACKING_URI", "DVC_ROOT"):  # Tests never touch a user's own store.
    os.environ.pop(name, None)
os.environ["HF_MODULES_CACHE"] = (_modules := tempfile.TemporaryDirectory()).name
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=1, help="for each case of test_resume.py")
    parser.addoption("--studies", type=int, default=0, help="to kill at random in test_recovery.py")


def pytest_collection_modifyitems(items):
    """One worker runs the shared study first, while the other takes the tests that need none."""
    with_study = [item for item in items if "finished" in item.fixturenames]
    without = [item for item in items if "finished" not in item.fixturenames]
    items[:] = [*with_study[:1], *without, *with_study[1:]]


@pytest.fixture(scope="session")
def tokenizer():
    return train_tokenizer(sample_passages(prose(), 1), 400)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def finished(tmp_path_factory, worker_id):
    """A study that has been run and committed, once for all workers. Tests must not change it."""
    base = tmp_path_factory.getbasetemp()
    root = (base if worker_id == "master" else base.parent) / "finished"
    with FileLock(f"{root}.lock"):
        if not root.exists():
            study = StudyCopy.create(root)
            study.repro()
            study.run("git", "add", ".")
            study.run("git", "commit", "-m", "Run the study")
            study.run("git", "gc")  # Loose objects would be a third of the files in each copy.
    return StudyCopy(root)


@pytest.fixture
def study(finished, tmp_path):
    """A copy to change, in a folder with an awkward name."""
    return finished.moved_to(tmp_path / "mon étude #1")
