"""Puts the allocator hook in the wheel, where there is a compiler. Without it, only `--heap` is lost."""

import runpy
import subprocess
import sys
import sysconfig
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class AllocatorHook(BuildHookInterface):
    def initialize(self, version, build_data):
        if sys.platform != "linux":
            return
        library = runpy.run_path(str(Path(self.root, "src/truthprof/record/hook_library.py")))
        try:
            built = library["build"](library["SOURCE"].parent)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"the allocator hook was not built, so --heap will need a C compiler: {error}")
            return
        build_data["artifacts"].append(str(built.relative_to(self.root)))
        build_data.update(pure_python=False, tag=f"py3-none-{sysconfig.get_platform().replace('-', '_')}")
