import re
from dataclasses import fields
from pathlib import Path

import pytest

from clinzoo.datasets.errors import flag
from clinzoo.datasets.options import SourceOptions
from clinzoo.scripts.main import COMMANDS
from clinzoo.settings import Settings, Workers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["runs.md", "layers.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    exec("\n".join(blocks), {})
    assert "tf.Tensor" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    owners = (Settings, Workers, SourceOptions, *(command.Flags for command in COMMANDS.values()))
    flags = {flag(field.name) for owner in owners for field in fields(owner)}
    flags |= {f"--no-{name[2:]}" for name in flags}
    ours = re.sub(r"(?m)^.*(dask |#SBATCH|tensorboard |srun ).*$", "", page.read_text())
    assert set(re.findall(r"--[a-z][a-z0-9-]*", ours)) <= flags | {"--help"}
    for link in re.findall(r"\]\(([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link
