"""RACR-MIL in PyTorch Geometric: the seconds of one epoch. Run by the peer's Python on a folder of bags."""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch_geometric.data import Batch, Data
from torch_geometric.nn import TransformerConv, global_add_pool
from torch_geometric.utils import softmax


class Racr(nn.Module):
    """Learnt edge weights. The ranking losses are left out, in the peer's favour."""

    def __init__(self, features: int, width: int = 256) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.Linear(features, width), nn.ReLU(), nn.Dropout(0.25))
        self.graph = TransformerConv(width, width, root_weight=False, bias=False)
        self.attend = nn.Sequential(
            nn.Linear(width, width, bias=False), nn.Tanh(), nn.Linear(width, 1, bias=False)
        )
        self.embed, self.prototypes = nn.Linear(width, width, bias=False), nn.Parameter(torch.randn(4, width))

    def forward(self, batch: Batch) -> torch.Tensor:
        hidden = self.project(batch.x.float())
        hidden = hidden + self.graph(hidden, batch.edge_index).relu()
        pooled = global_add_pool(
            softmax(self.attend(hidden), batch.batch) * functional.normalize(hidden), batch.batch
        )
        return functional.normalize(self.embed(pooled)) @ functional.normalize(self.prototypes).T / 0.1


def main(folder: Path, together: int) -> None:
    """Steps of 16 slides, `together` at a time with their gradients added."""
    files = [np.load(path) for path in sorted(folder.glob("*.npz"))]
    slides = [Data(**{name: torch.from_numpy(array) for name, array in file.items()}) for file in files]
    network = Racr(slides[0].x.shape[1])
    optimiser = torch.optim.Adam(network.parameters(), 1e-4)

    def step(chosen: list[Data]) -> None:
        optimiser.zero_grad()
        for first in range(0, len(chosen), together):
            batch = Batch.from_data_list(chosen[first : first + together])
            (functional.cross_entropy(network(batch), batch.y, reduction="sum") / len(chosen)).backward()
        optimiser.step()

    step(slides[:1])
    start = time.perf_counter()
    for first in range(0, len(slides), 16):
        step(slides[first : first + 16])
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
