"""Molecules as trees of fragments, and the rules by which a batch of them grows (Bengio et al., 2021).

A fragment has stems, each of which takes one bond. A move bonds an open stem of the molecule to a port: one
stem of one new fragment. There is no move that stops, so every molecule reaches the same size whatever the
policy has learnt, and no shape depends on a value on the device.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

# The number of stems of each of the 72 fragments in that paper's library.
STEMS = (1,) * 42 + (2,) * 19 + (3,) * 3 + (4,) * 4 + (5,) * 2 + (6,) * 2


@dataclass(frozen=True)
class Trees:
    """Molecules of one size. Node n + 1 was added by bond n, to an earlier node."""

    fragments: Tensor  # (molecules, nodes)
    parents: Tensor  # (molecules, nodes - 1), like the next two
    parent_stems: Tensor
    child_stems: Tensor

    @classmethod
    def of_one(cls, fragments: Tensor) -> Self:
        no_bonds = fragments.new_empty(len(fragments), 0)
        return cls(fragments[:, None], no_bonds, no_bonds, no_bonds)

    @property
    def size(self) -> int:
        return self.fragments.shape[1]

    def half_bonds(self) -> tuple[Tensor, Tensor]:
        """The node and the stem at each end of each bond: first the parents' ends, then the children's."""
        children = torch.arange(1, self.size, device=self.parents.device).expand_as(self.parents)
        return torch.cat([self.parents, children], 1), torch.cat([self.parent_stems, self.child_stems], 1)

    def leaves(self) -> Tensor:
        """How many of each molecule's fragments could have been the last to join."""
        nodes, _ = self.half_bonds()
        degrees = torch.zeros_like(self.fragments).scatter_add(1, nodes, torch.ones_like(nodes))
        return (degrees <= 1).sum(1)


class Graph(NamedTuple):
    """Several molecules as one graph, in PyTorch Geometric's form."""

    fragments: Tensor  # (nodes,)
    molecule: Tensor  # (nodes,)
    edges: Tensor  # (2, edges): each bond in both directions
    bonds: Tensor  # (edges,): which pair of stems each one joins
    molecules: int


class Library:
    """The fragments, held on the device."""

    def __init__(self, stems: tuple[int, ...], device: torch.device) -> None:
        ports = [(fragment, stem) for fragment, count in enumerate(stems) for stem in range(count)]
        self.fragments, self.ports, self.most_stems = len(stems), len(ports), max(stems)
        self.bond_kinds = self.most_stems**2
        self._stems = torch.tensor(stems).to(device)
        self._port_fragment, self._port_stem = torch.tensor(ports).to(device).unbind(1)

    def allowed(self, trees: Trees, final_size: int) -> Tensor:
        """A mask of moves, shaped (molecules, nodes × stems × ports). Only the last may close a molecule."""
        nodes, stems = trees.half_bonds()
        exists = torch.arange(self.most_stems, device=nodes.device) < self._stems[trees.fragments][..., None]
        free = exists.flatten(1).scatter(1, nodes * self.most_stems + stems, False)
        stays_open = (free.sum(1, keepdim=True) > 1) | (self._stems[self._port_fragment] > 1)
        return (free[:, :, None] & (stays_open | (trees.size + 1 == final_size))[:, None]).flatten(1)

    def grow(self, trees: Trees, moves: Tensor) -> Trees:
        site, port = moves[:, None] // self.ports, moves[:, None] % self.ports
        return Trees(
            torch.cat([trees.fragments, self._port_fragment[port]], 1),
            torch.cat([trees.parents, site // self.most_stems], 1),
            torch.cat([trees.parent_stems, site % self.most_stems], 1),
            torch.cat([trees.child_stems, self._port_stem[port]], 1),
        )

    def graph(self, *batches: Trees) -> Graph:
        """All their nodes, in order and without padding."""
        fragments, molecule, edges, bonds, nodes_before, molecules = [], [], [], [], 0, 0
        for trees in batches:
            numbers = torch.arange(len(trees.fragments), device=trees.fragments.device)[:, None]
            nodes, stems = trees.half_bonds()
            nodes = nodes + numbers * trees.size + nodes_before
            fragments.append(trees.fragments.flatten())
            molecule.append((numbers + molecules).expand_as(trees.fragments).flatten())
            edges.append(torch.stack([nodes, nodes.roll(trees.size - 1, 1)]).flatten(1))
            bonds.append((stems * self.most_stems + stems.roll(trees.size - 1, 1)).flatten())
            nodes_before, molecules = nodes_before + trees.fragments.numel(), molecules + len(numbers)
        return Graph(
            torch.cat(fragments), torch.cat(molecule), torch.cat(edges, 1), torch.cat(bonds), molecules
        )
