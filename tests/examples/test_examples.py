import json
import runpy
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from support.ffmpeg import ffmpeg
from support.media import CASES, encode, picture, write_tar
from support.processes import EXAMPLES, run


def example(name, *arguments):
    return run([sys.executable, EXAMPLES / name, *arguments]).stdout


def test_demo(image_folder):
    assert "images/s" in example("demo.py", image_folder)


def test_evaluation(image_folder):
    ours, theirs = example("evaluate_resnet.py", image_folder, "--untrained").splitlines()
    assert ours.split()[1] == theirs.split()[1]


def test_video_classification(tmp_path):
    for name in ("plain.mp4", "vp8.webm"):
        (tmp_path / name[:3]).mkdir()
        (tmp_path / name[:3] / name).symlink_to(CASES / "video" / name)
    assert "epoch 1: clips (8, 3, 112, 112)" in example("video_classification.py", tmp_path)


def test_speech(tmp_path):
    rows = [f"{CASES / 'audio' / name},hello" for name in ("s16.wav", "cbr.mp3", "empty.wav")]
    (tmp_path / "m.csv").write_text("\n".join(["path,text", *rows]))
    assert example("speech.py", tmp_path / "m.csv").startswith("2 recordings")


def test_captions(web):
    write_tar(
        web.root / "0.tar", {i: {"jpg": encode(picture(30, 30)), "txt": b"a cat"} for i in range(5)}
    )
    assert example("captions_on_s3.py", f"{web.url}/0.tar").startswith("(5, 3, 224, 224) a cat")


def write_lerobot(root, lengths):
    """Two episodes to a file. A frame is as bright as ten times its step, plus 5 from the wrist."""
    cameras, ends = ["observation.images.top", "observation.images.wrist"], np.cumsum(lengths)
    video_path = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    episodes = {"dataset_from_index": ends - lengths, "dataset_to_index": ends}
    for side, camera in enumerate(cameras):
        files = np.arange(len(lengths)) // 2
        firsts = (ends - lengths)[files * 2]
        episodes |= {
            f"videos/{camera}/chunk_index": files * 0,
            f"videos/{camera}/file_index": files,
            f"videos/{camera}/from_timestamp": (ends - lengths - firsts) / 10,
        }
        for file, first in dict(zip(files, firsts, strict=True)).items():
            path = root / video_path.format(video_key=camera, chunk_index=0, file_index=file)
            path.parent.mkdir(parents=True, exist_ok=True)
            levels = f"color=s=64x48:r=10,format=gray,geq=lum=10*(N+{first})+{5 * side}"
            ffmpeg(
                f"-f lavfi -i {levels} -frames:v {sum(np.array(lengths)[files == file])} "
                "-pix_fmt yuv420p -c:v libaom-av1 -cpu-used 8 -g 2 -crf 4 {out}",
                out=path,
            )
    steps = {
        "episode_index": np.repeat(range(len(lengths)), lengths),
        "timestamp": np.concatenate([np.arange(n, dtype=np.float32) / 10 for n in lengths]),
        "observation.state": [np.zeros(3, np.float32)] * ends[-1],
        "action": [np.full(2, step, np.float32) for step in range(ends[-1])],
    }
    for folder, table in [("meta/episodes", episodes), ("data", steps)]:
        (root / folder / "chunk-000").mkdir(parents=True)
        pq.write_table(pa.table(table), root / folder / "chunk-000/file-000.parquet")
    features = {camera: {"dtype": "video"} for camera in cameras} | {"action": {"dtype": "float32"}}
    info = {"fps": 10, "video_path": video_path, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info))


def test_robot_policy(tmp_path):
    write_lerobot(tmp_path, [7, 9, 5])
    assert "epoch 1: frames (4, 3, 96, 96)" in example("robot_policy.py", tmp_path)
    steps = runpy.run_path(f"{EXAMPLES}/robot_policy.py")["Steps"](tmp_path, None)
    (batch,) = fl.Pipeline(steps).batch(21)
    seen = [[step - (step not in (0, 7, 16)), step] for step in range(21)]
    for side, frames in enumerate(batch["frames"]):
        np.testing.assert_allclose(frames.mean((2, 3, 4)), np.multiply(seen, 10) + 5 * side, atol=2)
    assert batch["actions"][12, :, 0].tolist() == [12, 13, 14, 15, 15, 15, 15, 15]
    assert batch["is_pad"][12].tolist() == [False] * 4 + [True] * 4
