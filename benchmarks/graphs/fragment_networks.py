"""The two networks of a GFlowNet over fragments: the policy that builds, and the proxy that rewards."""

import torch
from torch import Tensor, nn
from torch_geometric.nn import GENConv, NNConv, Set2Set, TransformerConv

from benchmarks.graphs.fragments import Graph, Library

HEADS = 2
LOG_Z_GAIN = 10  # under Adam, as if log Z had this many times the learning rate, as trajectory balance needs


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(), nn.Linear(hidden, outputs))


class Layer(nn.Module):
    """A sum over each node's neighbours, attention over them, and a feed-forward block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.convolution = GENConv(width, width, aggr="add", num_layers=1, norm=None)
        self.attention = TransformerConv(2 * width, width, HEADS, edge_dim=width)
        self.merge = nn.Linear(HEADS * width, width)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), mlp(width, 4 * width, width))

    def forward(self, nodes: Tensor, edges: Tensor, kinds: Tensor) -> Tensor:
        normal = self.norm(nodes)
        joined = torch.cat([normal, self.convolution(normal, edges, kinds)], 1)
        nodes = nodes + self.merge(self.attention(joined, edges, kinds))
        return nodes + self.feed_forward(nodes)


class Policy(nn.Module):
    """A graph transformer. Each molecule has one more node, a hub, with edges to and from all the others."""

    def __init__(self, library: Library, width: int, layers: int) -> None:
        super().__init__()
        self.nodes = nn.Embedding(library.fragments + 1, width)  # the last is the hub
        self.kinds = nn.Embedding(library.bond_kinds + 1, width)  # the last is an edge of the hub's
        self.layers = nn.ModuleList(Layer(width) for _ in range(layers))
        self.moves = nn.Sequential(nn.LayerNorm(width), mlp(width, width, library.most_stems * library.ports))
        self.first_logits = nn.Parameter(torch.zeros(library.fragments))
        self.scaled_log_z = nn.Parameter(torch.zeros(()))

    def forward(self, graph: Graph) -> Tensor:
        """The logits of the moves at each node, shaped (nodes, stems × ports)."""
        count = len(graph.fragments)
        spokes = torch.stack([torch.arange(count, device=graph.molecule.device), count + graph.molecule])
        edges = torch.cat([graph.edges, spokes, spokes.flip(0)], 1)
        kinds = torch.cat([self.kinds(graph.bonds), self.kinds.weight[-1].expand(2 * count, -1)])
        nodes = torch.cat([self.nodes(graph.fragments), self.nodes.weight[-1].expand(graph.molecules, -1)])
        for layer in self.layers:
            nodes = layer(nodes, edges, kinds)
        return self.moves(nodes[:count])

    def log_z(self) -> Tensor:
        """The estimate of the sum of all molecules' rewards."""
        return LOG_Z_GAIN * self.scaled_log_z


class Proxy(nn.Module):
    """The message-passing network of Gilmer et al. (2017), which gives each molecule a score."""

    def __init__(self, library: Library, width: int, rounds: int) -> None:
        super().__init__()
        self.nodes = nn.Embedding(library.fragments, width)
        self.bonds = nn.Embedding(library.bond_kinds, 2 * width)
        self.messages = NNConv(width, width, nn.Linear(2 * width, width * width), aggr="mean")
        self.update = nn.GRUCell(width, width)
        self.pool = Set2Set(width, processing_steps=3)
        self.score = nn.Linear(2 * width, 1)
        self.rounds = rounds

    def forward(self, graph: Graph) -> Tensor:
        nodes, bonds = self.nodes(graph.fragments), self.bonds(graph.bonds)
        for _ in range(self.rounds):
            nodes = self.update(nn.functional.leaky_relu(self.messages(nodes, graph.edges, bonds)), nodes)
        return self.score(self.pool(nodes, graph.molecule, dim_size=graph.molecules))[:, 0]
