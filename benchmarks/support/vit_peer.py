"""python vit_peer.py FOLDER TILES.npy OUT.npy THREADS BATCH...: PyTorch's features of tiles, and its time.

Run by the peers' Python. It prints the seconds for all tiles at the fastest batch size, loading left out.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch


def encoder(folder: Path):
    """A function from scaled images to features, and the mean and deviation that scale them."""
    config = json.loads((folder / "config.json").read_text())
    if stated := config.get("pretrained_cfg"):
        import timm

        network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
        return network, stated["mean"], stated["std"]
    import transformers

    stated = json.loads((folder / "preprocessor_config.json").read_text())
    body = transformers.AutoModel.from_pretrained(folder).eval()
    return lambda images: body(images).last_hidden_state[:, 0], stated["image_mean"], stated["image_std"]


def main(folder: str, tiles: str, out: str, threads: str, *batches: str) -> None:
    torch.set_num_threads(int(threads))
    network, mean, std = encoder(Path(folder))
    scaled = (np.load(tiles) / 255 - mean) / std
    images = torch.from_numpy(scaled).float().permute(0, 3, 1, 2).contiguous()
    times = []
    with torch.inference_mode():
        network(images[:1])
        for batch in map(int, batches):
            start, cpu = time.perf_counter(), time.process_time()
            features = torch.cat([network(part) for part in images.split(batch)])
            times.append((time.perf_counter() - start, time.process_time() - cpu))
    np.save(out, features.numpy())
    print(json.dumps(dict(zip(("seconds", "cpu_seconds"), min(times), strict=True))))


if __name__ == "__main__":
    main(*sys.argv[1:])
