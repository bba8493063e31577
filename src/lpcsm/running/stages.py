"""DVC's steps for reproducing a stage, parted so that several commands can run at once.

`dvc repro` in a process for each stage would read and rewrite all of `dvc.lock` every time. This
relies on DVC's internals, which is why `pyproject.toml` bounds its version.
"""

import signal
from contextlib import ExitStack
from typing import Any

from dvc.repo import Repo
from dvc.rwlock import rwlock
from dvc.stage.cache import RunCacheNotFoundError
from dvc.stage.exceptions import StageCmdFailedError
from dvc.stage.run import cmd_run, prepare_kwargs

from lpcsm.errors import InputError
from lpcsm.running import lock_file
from lpcsm.running.forking import run_forked
from lpcsm.running.graph import cell_of, pipeline_command


class Attempt:
    """`begin`; if that says so, `run`, in any thread; then `record`, and always `release`."""

    def __init__(self, repo: Repo, stage: Any) -> None:
        self.repo, self.stage, self._claims = repo, stage, ExitStack()
        self._ran = False

    def begin(self) -> bool:
        """Whether the command must run, as the run cache does not hold its outputs."""
        repo, stage = self.repo, self.stage
        read, write = ([x.fs_path for x in each] for each in (stage.deps, stage.outs))
        hardlink = repo.config["core"].get("hardlink_lock", False)
        command = f"lpcsm repro ({stage.addressing})"  # So that each stage has its own claims.
        with repo.lock, repo.scm_context(quiet=True):
            stage.ignore_outs()  # It refuses an output that git tracks, before that is removed.
            stage.remove_outs()
            try:
                repo.stage_cache.restore(stage)
            except RunCacheNotFoundError:
                stage.save_deps()
                self._claims.enter_context(
                    rwlock(repo.tmp_dir, repo.fs, command, read, write, hardlink)
                )
                return True
        return False

    def run(self, environment: dict[str, str]) -> None:
        stage, status, self._ran = self.stage, 0, True
        # The other stages need no torch, and a run may consist of them alone.
        if (cell := cell_of(stage)) and cell.has_model:
            environment = prepare_kwargs(stage, run_env=environment)["env"]
            status = run_forked(pipeline_command(stage), environment)
        else:
            try:
                cmd_run(stage, run_env=environment)
            except StageCmdFailedError as error:
                status = int(str(error).rpartition(" ")[2])
        if status:
            raise InputError(explain_exit(status))

    def record(self) -> None:
        self.release()
        stage = self.stage
        cacheable = all(out.use_cache or out.is_metric or out.is_plot for out in stage.outs)
        with self.repo.lock, self.repo.scm_context(quiet=True) as git:
            # The stage guards its own run, but may have waited here while its params were edited.
            if self._ran and any(dep.workspace_status() for dep in stage.deps):
                raise InputError("its inputs changed before it was recorded; run this again")
            stage.save(run_cache=cacheable)
            stage.commit()
            lock_file.record(stage)
            git.track_file(stage.dvcfile._lockfile.relpath)

    def release(self) -> None:
        with self.repo.lock:
            self._claims.close()


def explain_exit(status: int) -> str:
    """A shell reports death by a signal as 128 plus its number, and Python as its negative."""
    number = -status if status < 0 else status - 128
    if number == signal.SIGKILL:
        return (
            "it was killed (SIGKILL), most likely for lack of memory. "
            "Lower --jobs or runtime.micro_batch_tokens"
        )
    if number in signal.valid_signals():
        return f"it was stopped by signal {number} ({signal.strsignal(number)})"
    return f"it exited with status {status}; its message is above"
