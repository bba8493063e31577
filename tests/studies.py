"""A copy of the study, smaller than `smoke`, driven through real DVC as a user would."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from ruamel.yaml import YAML
from samples import ROOT, prose

from lpcsm.config.base import read_yaml
from lpcsm.presets import render

SOURCE = "mes textes <b>/été.jsonl"
SMALLER = {
    **{f"data.{name}.source": SOURCE for name in ("general", "math", "long")},
    "data.long.min_bytes": 0,
    "tokenizer.vocabulary": 400,
    "ablation.variants": {"full": {}},
    "ablation.continued": ["full"],
    "recall.grid.variants": ["full"],
    "recall.grid.far": [],
    "cms.grid.meta": [],
    "cms.grid.reading": ["full"],
    "tasks.variants": ["full"],
    "tracking.live": False,
}


class StudyCopy:
    def __init__(self, root):
        self.root = root
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "DVC_SITE_CACHE_DIR": str(root.parent / "site-cache"),
        }
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # __pycache__ must not make a stage stale.

    @classmethod
    def create(cls, root):
        for folder in ("src/lpcsm", "pipeline"):
            shutil.copytree(
                ROOT / folder, root / folder, ignore=shutil.ignore_patterns("__pycache__")
            )
        for file in ("dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"):
            (root / file).parent.mkdir(exist_ok=True)
            shutil.copy(ROOT / file, root / file)
        (root / "params.yaml").write_text(render(ROOT / "pipeline/presets/smoke.yaml"))
        (root / SOURCE).parent.mkdir()
        (root / SOURCE).write_text("".join(json.dumps({"text": text}) + "\n" for text in prose()))
        study = cls(root)
        study.set(SMALLER)
        study.run("git", "init")
        study.run("git", "config", "user.name", "tests")
        study.run("git", "config", "user.email", "tests@example.invalid")
        return study

    def moved_to(self, root):
        shutil.copytree(self.root, root, symlinks=True)
        return type(self)(root)

    def set(self, changes):
        params = read_yaml(self.root / "params.yaml")
        for key, value in changes.items():
            *path, last = key.split(".")
            section = params
            for part in path:
                section = section[part]
            section[last] = value
        writer = YAML(typ="safe")
        writer.representer.sort_base_mapping_type_on_output = False
        with (self.root / "params.yaml").open("w") as file:
            file.write("# smoke: and smaller still\n")
            writer.dump(params, file)

    def append(self, file, text):
        with (self.root / file).open("a") as opened:
            opened.write(text)

    def edit(self, file, old="", new=""):
        """By default, a change to the code that leaves its behaviour alone."""
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new) if old else text + "EDITED = True\n")

    def start(self, *command):
        """In a process group of its own, so that a test can signal it as a terminal would."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(
            command, cwd=self.root, env=self.env, start_new_session=True, **pipes
        )

    def run(self, *command, fails=False):
        process = self.start(*command)
        output = process.communicate()[0]
        assert bool(process.returncode) == fails, output
        assert "Traceback" not in output, output
        return output

    def repro(self, *arguments):
        """The target `report` is every stage but `track`, which takes seconds to import MLflow."""
        return stages_run(self.run("dvc", "repro", *arguments))

    def repro_forked(self, *targets):
        """Quicker for many stages, which then share one import of torch."""
        return stages_run(self.run("lpcsm", "repro", *targets))

    def wait_for(self, pattern, process):
        while not any(self.root.glob(pattern)):
            assert process.poll() is None, process.communicate()[0]
            time.sleep(0.01)

    def read_json(self, file):
        return json.loads((self.root / file).read_text())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def stages_run(output):
    """Leaves out those that always run, and the `tune_` stages, which mostly have nothing to do."""
    return set(re.findall(r"Running stage '(?!tune_)(.+?)'", output)) - {"check", "track"}
