from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GAT, GCN, GraphSAGE, global_mean_pool
from torch_geometric.utils import dropout_edge

import torch
from corpus import LEAKS, leak, run


def graph(nodes):
    return Data(torch.randn(nodes, 16), torch.randint(nodes, (2, 4 * nodes)), y=torch.randn(1))


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@leak("embeddings", "held")
def node_embeddings():
    model, data, embeddings = GCN(16, 32, 2), graph(200), []
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(200):
        out = model(data.x, data.edge_index)  # ALLOC
        descend(optimizer, out.square().mean())
        embeddings = [*embeddings, out.detach()] if LEAKS else [out.detach()]


@leak("total", "retained_history")
def validation_on_graphs_of_many_sizes():
    model, total = GraphSAGE(16, 32, 2, 1), 0
    loader = DataLoader([graph(10 + n % 50) for n in range(200)], 8, shuffle=True)
    for _ in range(10):
        for batch in loader:
            out = global_mean_pool(model(batch.x, batch.edge_index), batch.batch)  # ALLOC
            total += out.sum() if LEAKS else out.sum().item()


@leak("views", "held")
def augmented_edges():
    model, data, views = GAT(16, 16, 2), graph(150), {}
    optimizer = torch.optim.Adam(model.parameters())
    for number in range(200):
        edges, _ = dropout_edge(data.edge_index, 0.2)  # ALLOC
        views[number if LEAKS else 0] = edges
        descend(optimizer, model(data.x, edges).square().mean())


@leak("worst", "held")
def hard_batches():
    model, worst = GCN(16, 16, 2, 1), []
    optimizer = torch.optim.Adam(model.parameters())
    loader = DataLoader([graph(20 + n % 30) for n in range(240)], 8, shuffle=True)
    for _ in range(10):
        for batch in loader:  # ALLOC
            loss = global_mean_pool(model(batch.x, batch.edge_index), batch.batch).square().mean()
            descend(optimizer, loss)
            worst.append(batch if LEAKS else batch.num_nodes)


run(globals())
