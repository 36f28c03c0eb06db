import sys
from pathlib import Path

from support.processes import run


def test_a_short_soak():
    assert (
        "6000 samples equal"
        in run([sys.executable, Path(__file__).parent / "soak.py", 6000]).stdout
    )
