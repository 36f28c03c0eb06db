import json
import sys
import textwrap

import pytest

from feedline.cli.main import main


@pytest.fixture
def cli(capsys):
    def call(*arguments, code=0):
        assert main(list(map(str, arguments))) == code
        text = capsys.readouterr().out
        assert main([*map(str, arguments), "--json"]) == code
        return text, json.loads(capsys.readouterr().out)

    return call


@pytest.fixture
def own(tmp_path, monkeypatch, image_folder):
    """Write the user's module, `mine`, into the current directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if each])
    head = "import numpy as np\nimport feedline as fl\nfrom feedline import transforms as T\n"

    def write(code):
        text = f"{head}FOLDER = {str(image_folder)!r}\n{textwrap.dedent(code)}"
        (tmp_path / "mine.py").write_text(text)

    yield write
    sys.modules.pop("mine", None)
