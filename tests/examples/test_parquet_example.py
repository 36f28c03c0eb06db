import re
import sys

import datasets
import numpy as np

from support.media import encode
from support.processes import EXAMPLES, run


def test_captions_are_learnt_from_parquet_on_the_hub(hub, tmp_path):
    colours = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200), "grey": (99, 99, 99)}
    images = [encode(np.full((70, 80, 3), each, np.uint8)) for each in colours.values()] * 20
    cells = [{"bytes": data, "path": None} for data in [*images, b"damaged"]]
    dataset = datasets.Dataset.from_dict({"image": cells, "text": [*colours] * 20 + ["bad"]})
    dataset.cast_column("image", datasets.Image()).to_parquet(tmp_path / "a.parquet")
    url = hub.publish("owner/name", {"data/a.parquet": (tmp_path / "a.parquet").read_bytes()})
    script = EXAMPLES / "captions_from_parquet.py"
    output = run([sys.executable, script, f"{url}/data/*.parquet", "--steps", 30]).stdout
    losses = list(map(float, re.findall(r"loss (\S+)", output)))
    # Eight of 32 images share each caption, so the least is about ln(8), and chance is ln(32).
    assert len(losses) == 30 and losses[-1] < 2.4 < 3.3 < losses[0]
    assert "1 bad rows" in output
