"""Say why torch cannot be installed here, before pip fails with a resolver error.

It runs before anything is installed, and on Pythons that are too old for the rest.
"""

import platform
import sys


def problem() -> str:
    if not (3, 11) <= sys.version_info[:2] <= (3, 14):
        return "needs Python 3.11 to 3.14: name one, as in `make repro PYTHON=python3.13`"
    if platform.system() == "Windows":
        return "needs Linux or macOS: on Windows, use WSL"
    if platform.system() == "Darwin" and platform.machine() != "arm64":
        return "needs Apple silicon and a Python built for it: torch has no build for Intel Macs"
    if platform.system() == "Darwin" and int(platform.mac_ver()[0].split(".")[0]) < 14:
        return "needs macOS 14 or later, as torch does"
    library, version = platform.libc_ver()
    if library == "glibc" and tuple(map(int, version.split(".")[:2])) < (2, 28):
        return "needs glibc 2.28 or later, as torch does"
    return ""


if __name__ == "__main__" and problem():
    sys.exit("lpcsm " + problem())
