"""Generated molecules of QM9's sizes, with the edges and triplets that DimeNet's messages follow."""

from statistics import NormalDist

import torch
from torch import Tensor

from appliance.workload import Tensors

# QM9's molecules, hydrogens included.
ATOMS = NormalDist(mu=18.0, sigma=2.9)
FEWEST_ATOMS, MOST_ATOMS = 3, 29
ELEMENT_SHARES = {1: 0.511, 6: 0.351, 7: 0.058, 8: 0.078, 9: 0.002}  # by atomic number

# Atoms sit near the sites of a cubic lattice, so that no two are closer than a bond to hydrogen, 1.1 Å.
SPACING_ANGSTROM = 1.6
JITTER_ANGSTROM = 0.25
SITES_A_SIDE = 4  # the farthest two atoms are then within 10 Å


def sizes(count: int) -> list[int]:
    """Evenly spaced quantiles. Work grows with the cube of a size, so random ones would move the figure."""
    quantiles = (ATOMS.inv_cdf((place + 0.5) / count) for place in range(count))
    return [min(max(round(atoms), FEWEST_ATOMS), MOST_ATOMS) for atoms in quantiles]


def conformation(atoms: int) -> Tensor:
    sites = torch.cartesian_prod(*[torch.arange(SITES_A_SIDE) * SPACING_ANGSTROM] * 3)
    chosen = sites[torch.randperm(len(sites))[:atoms]]
    return chosen + torch.empty_like(chosen).uniform_(-JITTER_ANGSTROM, JITTER_ANGSTROM)


def radius_graph(positions: Tensor, cutoff: float) -> Tensor:
    """Sources and targets, shaped (2, edges), of every pair of one molecule's atoms within the cutoff."""
    near = (positions[:, None] - positions).norm(dim=2) < cutoff
    return near.fill_diagonal_(False).nonzero().T


def triplets(edges: Tensor) -> Tensor:
    """For every path k → j → i with k ≠ i, the numbers of its edges k → j and j → i, shaped (2, triplets)."""
    source, target = edges
    return ((source[:, None] == target) & (target[:, None] != source)).nonzero().T.flip(0)


def collate(conformations: list[Tensor], cutoff: float) -> Tensors:
    """The geometry of several molecules as one graph."""
    edges, paths, atoms_before, edges_before = [], [], 0, 0
    for positions in conformations:
        own = radius_graph(positions, cutoff)
        edges.append(own + atoms_before)
        paths.append(triplets(own) + edges_before)
        atoms_before, edges_before = atoms_before + len(positions), edges_before + own.shape[1]
    return {
        "positions": torch.cat(conformations),
        "molecule": torch.repeat_interleave(torch.tensor([len(positions) for positions in conformations])),
        "edges": torch.cat(edges, 1),
        "triplets": torch.cat(paths, 1),
    }


def random_molecules(count: int, cutoff: float) -> Tensors:
    batch = collate([conformation(atoms) for atoms in sizes(count)], cutoff)
    shares = torch.tensor(list(ELEMENT_SHARES.values()))
    drawn = torch.multinomial(shares, len(batch["positions"]), replacement=True)
    return batch | {"elements": torch.tensor(list(ELEMENT_SHARES))[drawn], "targets": torch.randn(count)}
