"""Running the shell code that the docs print."""

import os
import re
import subprocess
import sysconfig

from tests.conftest import ROOT


def run_shell(script, folder, tools=None, **variables):
    """`tools` are stand-ins, as shell code by name."""
    for name, code in (tools or {}).items():
        (folder / name).write_text(f"#!/bin/sh\n{code}\n")
        (folder / name).chmod(0o755)
    path = os.pathsep.join([str(folder), sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(
        ["bash", "-c", script], cwd=folder, env=os.environ | variables | {"PATH": path}, capture_output=True, text=True
    )


def run_recipe(page, name, folder, tools, **variables):
    script = re.search(rf"# recipe: {name}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]
    return run_shell(script, folder, tools, **variables)
