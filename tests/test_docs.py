import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest

from clinzoo.datasets.options import SourceOptions
from clinzoo.datasets.sources import simulated_icu
from clinzoo.runtime.errors import flag
from clinzoo.scripts.flags import parse
from clinzoo.scripts.main import COMMANDS
from clinzoo.settings import Settings, Workers

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    (name, shlex.split(arguments, comments=True))
    for page in PAGES
    for name, arguments in re.findall(
        r"python scripts/(\w+)\.py([^`\n]*)", page.read_text().replace("\\\n", "")
    )
]


@pytest.mark.parametrize(
    "pages", [("runs.md", "review.md"), ("layers.md", "models.md"), ("bedside.md",)], ids=" ".join
)
def test_the_python_examples_run(pages, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(simulated_icu, "load", lambda: simulated_icu.simulate(300, 0))
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert "tf.Tensor" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_flags_and_links_exist(page):
    owners = (Settings, Workers, SourceOptions, *(command.Flags for command in COMMANDS.values()))
    flags = {flag(field.name) for owner in owners for field in fields(owner)}
    flags |= {f"--no-{name[2:]}" for name in flags}
    ours = re.sub(r"(?m)^.*(dask |#SBATCH|tensorboard |srun ).*$", "", page.read_text())
    assert set(re.findall(r"--[a-z][a-z0-9-]*", ours)) <= flags | {"--help"}
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for link, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / link if link else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)$", target.read_text())
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_every_command_parses():
    assert len([parse(COMMANDS[name].Flags, arguments) for name, arguments in EXAMPLES]) > 30


@pytest.mark.parametrize(
    "arguments",
    [words for name, words in EXAMPLES if name == "train" and "--data" not in words],
    ids=" ".join,
)
def test_the_commands_that_need_no_data_run(arguments, command_here, tmp_path):
    quick = ["--epochs", "1", *["--check-folds", "0"] * ("defer" in arguments)]
    command_here("train", *arguments, *quick)
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 1
