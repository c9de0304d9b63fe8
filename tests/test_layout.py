import subprocess
import sys
from pathlib import Path

import mjx_eval

ROOT = Path(__file__).parents[1]


def test_each_layer_imports_only_those_below_it():
    linter = Path(sys.executable).with_name("lint-imports")
    done = subprocess.run([linter, "--no-cache"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_the_architecture_page_names_every_folder():
    page = (ROOT / "docs/architecture.md").read_text("utf-8")
    tops = [ROOT / name for name in ("data", "trackers", "scorer", "mjx_eval")]
    folders = {path.parent.name for top in tops for path in top.rglob("__init__.py")}
    assert not {name for name in folders if f"{name}/" not in page}


def test_every_public_name_is_a_class_or_function():
    assert all(callable(getattr(mjx_eval, name)) for name in mjx_eval.__all__)
