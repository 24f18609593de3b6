"""Prints pip constraints that pin what users install to the oldest versions declared.

Where an extra raises a bound, as `lab` does for ipywidgets, the extra's is printed, since the tests
need that extra. `make colab` tests the lower one.
"""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
optional = [item for name in extras if name not in ("dev", "cuda13") for item in extras[name]]
requirements = project["dependencies"] + optional
bounds = dict(re.match(r"([\w-]+).*?>=([\d.]+)", item).groups() for item in requirements)
for name, version in bounds.items():
    print(f"{name}=={version}")
