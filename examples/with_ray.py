"""Ray Train with two workers, then Ray Data for batch inference: with_ray.py FOLDER

On a cluster, FOLDER is a shared path or a URL, and RAY_ADDRESS names the cluster.
"""

import json
import os
import sys
import tempfile
from typing import Any

import ray
import ray.train.torch
import tiny
import torch

import feedline as fl
from feedline import transforms as T


def train(config: dict[str, Any]) -> None:
    images = fl.ImageFolder(config["folder"], tiny.TRAIN)
    # Ray starts torch.distributed, from which the pipeline takes its rank.
    loader = fl.Pipeline(images, shuffle=True).batch(2).to(ray.train.torch.get_device())
    model = ray.train.torch.prepare_model(tiny.classifier(len(images.class_to_idx)))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    seen = torch.zeros(len(images.class_to_idx))
    for batch, labels in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(batch), labels).backward()
        optimizer.step()
        seen += labels.bincount(minlength=len(seen)).cpu()
    torch.distributed.all_reduce(seen)
    with tempfile.TemporaryDirectory() as folder:
        torch.save(model.module.state_dict(), f"{folder}/model.pt")
        ray.train.report({"seen": seen.tolist()}, ray.train.Checkpoint.from_directory(folder))


class Predict:
    """Only paths cross the cluster. Each actor decodes its own batches."""

    def __init__(self, weights: dict[str, torch.Tensor], classes: int) -> None:
        self.model = tiny.classifier(classes).eval()
        self.model.load_state_dict(weights)
        self.transform = T.Compose([T.Resize(32), T.CenterCrop(32), T.ToTensor()])
        fl.set_num_threads(1)  # as many as the actor has cores

    @torch.inference_mode()
    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        images = fl.submit(fl.Image(path, self.transform) for path in batch["path"]).result()
        return batch | {"prediction": self.model(torch.from_numpy(images)).argmax(1).numpy()}


if __name__ == "__main__":
    images = fl.ImageFolder(sys.argv[1])
    ray.cloudpickle.register_pickle_by_value(tiny)
    ray.init(**({} if "RAY_ADDRESS" in os.environ else {"num_cpus": 3, "include_dashboard": False}))
    result = ray.train.torch.TorchTrainer(
        train,
        train_loop_config={"folder": images.root},
        scaling_config=ray.train.ScalingConfig(num_workers=2),
        run_config=ray.train.RunConfig(storage_path=os.path.abspath("ray_results")),
    ).fit()
    with result.checkpoint.as_directory() as folder:
        arguments = torch.load(f"{folder}/model.pt"), len(images.classes)
    paths = ray.data.from_items([{"path": image.source} for image, _ in images])
    actors = ray.data.ActorPoolStrategy(size=2)
    rows = paths.map_batches(
        Predict, fn_constructor_args=arguments, batch_size=8, compute=actors
    ).take_all()
    print(
        "result",
        json.dumps(
            {"seen": result.metrics["seen"], "predicted": len({row["path"] for row in rows})}
        ),
    )
