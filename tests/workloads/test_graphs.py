import itertools
import math
import statistics

import pytest
import torch
from torch_geometric.nn import DimeNet
from torch_geometric.nn.models import dimenet as library_dimenet

from benchmarks.graphs import dimenet, gflownet, molecules, pna
from benchmarks.graphs.fragment_networks import Policy
from benchmarks.graphs.fragments import STEMS, Library, Trees
from tests.workloads import probes
from tests.workloads.rows import running

CPU = torch.device("cpu")


def brute_force(batch, cutoff):
    """The edges (j, i) and the paths (k, j, i), by trying every pair and every triple of atoms."""
    positions, molecule = batch["positions"].tolist(), batch["molecule"].tolist()
    atoms = range(len(positions))
    edges = [
        (j, i)
        for j, i in itertools.permutations(atoms, 2)
        if molecule[j] == molecule[i] and math.dist(positions[j], positions[i]) < cutoff
    ]
    paths = [(k, j, i) for k, j, i in itertools.permutations(atoms, 3) if {(k, j), (j, i)} <= set(edges)]
    return edges, paths


@pytest.mark.parametrize("cutoff", [3.5, 10.0])
def test_edges_and_triplets_are_those_of_brute_force(cutoff):
    batch = molecules.collate([molecules.conformation(atoms) for atoms in (3, 9, 6)], cutoff)
    edges, paths = brute_force(batch, cutoff)
    assert sorted(map(tuple, batch["edges"].T.tolist())) == edges
    (k, j), (same_j, i) = (batch["edges"][:, numbers].tolist() for numbers in batch["triplets"])
    assert j == same_j
    assert paths and sorted(zip(k, j, i, strict=True)) == paths


@pytest.mark.slow
def test_dimenet_computes_what_the_librarys_forward_pass_does(monkeypatch):
    """The library gets its indices from brute force, in place of its compiled extensions."""
    config = dimenet.Config(width=8, blocks=2, bilinear=2, spherical=2, radial=2, cutoff=4)
    model = dimenet.build(config)
    for block in model.output_blocks:
        torch.nn.init.normal_(block.lin.weight)  # they start at zero
    batch = molecules.collate([molecules.conformation(atoms) for atoms in (5, 8)], config.cutoff)
    batch |= {"elements": torch.randint(1, 10, (13,)), "targets": torch.zeros(2)}
    edges, paths = brute_force(batch, config.cutoff)
    (j, i), (of_k, of_j, of_i) = torch.tensor(edges).T, torch.tensor(paths).T
    kj, ji = torch.tensor([[edges.index(path[:2]), edges.index(path[1:])] for path in paths]).T
    monkeypatch.setattr(library_dimenet, "radius_graph", lambda *_, **__: torch.stack([j, i]))
    monkeypatch.setattr(library_dimenet, "triplets", lambda *_, **__: (i, j, of_i, of_j, of_k, kj, ji))
    expected = DimeNet.forward(model, batch["elements"], batch["positions"], batch["molecule"])[:, 0]
    assert expected.all()
    torch.testing.assert_close(model(batch), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.nightly
def test_full_size_dimenet_keeps_its_loss_near_the_size_of_the_targets(tmp_path, monkeypatch):
    probes.prepare_full_size(monkeypatch, "dimenet")
    with running("dimenet", tmp_path, size="full", batch_size=1) as (_, steps):
        assert all(next(steps).loss < 10 for _ in range(5))


def test_every_batch_of_molecules_is_the_same_work():
    sizes = molecules.sizes(16)
    assert statistics.mean(sizes) == 18
    for _ in range(3):
        batch = molecules.random_molecules(16, dimenet.Config().cutoff)
        assert batch["triplets"].shape[1] == sum(math.perm(atoms, 3) for atoms in sizes)


def every_trajectory(library, size):
    """Each allowed sequence of moves, as one batch."""
    paths = gflownet.Trajectories([Trees.of_one(torch.arange(library.fragments))], [])
    while len(paths.states) < size:
        parent, move = library.allowed(paths.states[-1], size).nonzero().T
        states = [Trees(*(field[parent] for field in vars(trees).values())) for trees in paths.states]
        moves = [earlier[parent] for earlier in paths.moves]
        paths = gflownet.Trajectories([*states, library.grow(states[-1], move)], [*moves, move])
    return paths


def test_the_policys_probabilities_sum_to_one_over_every_trajectory():
    library = Library((1, 2), CPU)
    policy, paths = Policy(library, width=8, layers=1), every_trajectory(library, 4)
    torch.nn.init.normal_(policy.first_logits)
    assert gflownet.log_forward(policy, library, paths).exp().sum().item() == pytest.approx(1, abs=1e-5)


def test_trajectories_are_sampled_with_the_probabilities_that_the_loss_uses():
    library, count = Library((1, 2), CPU), 4000
    policy, paths = Policy(library, width=8, layers=1), every_trajectory(library, 3)
    with torch.no_grad():
        policy.first_logits[0] = 1
        policy.moves[-1][-1].weight.normal_()
    every, drawn = (
        torch.stack([p.states[0].fragments[:, 0], *p.moves], 1)
        for p in (paths, gflownet.sample(policy, library, count, 3))
    )
    shares = (every[:, None] == drawn).all(2).sum(1) / count
    torch.testing.assert_close(shares, gflownet.log_forward(policy, library, paths).exp(), atol=0.03, rtol=0)


def test_sampled_molecules_use_each_stem_of_a_fragment_at_most_once():
    library = Library(STEMS, CPU)
    trees = gflownet.sample(Policy(library, width=8, layers=1), library, 32, 9).states[-1]
    for fragments, nodes, stems in zip(trees.fragments, *trees.half_bonds(), strict=True):
        ends = set(zip(nodes.tolist(), stems.tolist(), strict=True))
        assert len(ends) == 2 * 8 and all(stem < STEMS[fragments[node]] for node, stem in ends)


def test_trajectory_balance_of_a_worked_case():
    """Three fragments of two stems in a chain, under a policy with no preference.

    Each move picks one of 2 open stems and one of 2 ports, so P_F is 1/16. Either end of the chain could
    have joined last, so P_B is 1/4. With Z = 1 and a reward of 2, the ratio is (1/16) / (2/4).
    """
    library = Library((2,), CPU)
    policy, paths = Policy(library, width=8, layers=1), every_trajectory(library, 3)
    for parameter in policy.moves.parameters():
        torch.nn.init.zeros_(parameter)
    loss = gflownet.trajectory_balance(policy, library, paths, torch.tensor(2.0).log())
    assert loss.item() == pytest.approx(math.log(1 / 8) ** 2)


def test_a_gflownet_step_always_counts_the_same_nodes(tmp_path):
    with running("recursiongfn", tmp_path, batch_size=3, params={"fragments": 5}) as (_, steps):
        assert {next(steps).items for _ in range(3)} == {3 * (1 + 2 + 3 + 4)}


@pytest.mark.slow
def test_gflownet_keeps_to_the_gpu(tmp_path, monkeypatch):
    """With sums in place of the proxy's recurrent cells, which fake tensors cannot run."""
    monkeypatch.setattr(torch.nn.GRUCell, "forward", lambda _, x, state: x + state)
    monkeypatch.setattr(torch.nn.LSTM, "forward", lambda _, x, state: (x[..., :1] + state[0], state))
    with (
        probes.fake_cuda(monkeypatch, "recursiongfn"),
        running("recursiongfn", tmp_path, size="full", device="cuda:0") as (_, steps),
    ):
        assert next(steps).loss.device.type == "cuda"


def test_bonded_molecules_have_pcqm4mv2s_means_and_no_bond_twice_or_between_molecules():
    """PCQM4Mv2 has 52,970,652 atoms and 109,093,626 directed edges in 3,746,620 molecules."""
    batch = pna.bonded_molecules(1000)
    edges = batch["edges"]
    assert len(batch["atoms"]) / 1000 == pytest.approx(52_970_652 / 3_746_620, rel=0.005)
    assert edges.shape[1] / 1000 == pytest.approx(109_093_626 / 3_746_620, rel=0.005)
    assert edges.unique(dim=1).shape == edges.shape and (edges[0] != edges[1]).all()
    assert torch.equal(*batch["molecule"][edges])
