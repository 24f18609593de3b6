"""Prints pip constraints that pin what users install to the oldest versions declared."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
optional = [item for name in extras if name not in ("dev", "cuda13") for item in extras[name]]
for requirement in project["dependencies"] + optional:
    name, version = re.match(r"([\w-]+).*?>=([\d.]+)", requirement).groups()
    print(f"{name}=={version}")
