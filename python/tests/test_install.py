import os
import re
import subprocess
import sys
import venv

import pytest
from conftest import ROOT, write_train


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installs_elsewhere_and_runs_the_readme(tmp_path, origin):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    target = f"git+{ROOT.as_uri()}#subdirectory=python" if origin == "git" else max((ROOT / "dist").glob("*.whl"))
    venv.create(tmp_path / "env", system_site_packages=True, symlinks=sys.platform != "win32")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def python(*args):
        return subprocess.check_output([tmp_path / "env/bin/python", *args], cwd=tmp_path, env=env, text=True)

    python("-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-cache-dir", target)
    write_train(tmp_path / "train", 1000)
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    assert python("-c", example + "print(millrace.__file__)").splitlines()[-1].startswith(str(tmp_path / "env"))
