"""Puts the compiled library that PELTON_LIBRARY names into the wheel. `scripts/wheel` sets it."""

import os
import platform
import re
import subprocess
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeLibrary(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = os.environ.get("PELTON_LIBRARY")
        if not library:
            raise RuntimeError("build the wheel with scripts/release, which compiles its library")
        needs = subprocess.check_output(["objdump", "--private-headers", library], text=True)
        glibc = max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs)))
        build_data["tag"] = f"cp311-abi3-manylinux_2_{glibc}_{platform.machine()}"
        build_data["pure_python"] = False
        build_data["force_include"][library] = "pelton/_native.abi3.so"
        build_data["extra_metadata"]["../../LICENSE"] = "LICENSE"
