"""Programs that were written after the last change to the rule, and were not used to tune it."""

import collections
import copy
import functools
import random
import tempfile

import numpy as np

import torch
from corpus import LEAKS, leak, run, step
from torch import nn


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@leak("maps", "held")
def vision_transformer_hidden_states():
    import transformers as hf

    config = hf.ViTConfig(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
        image_size=32,
        patch_size=8,
    )
    model, maps = hf.ViTModel(config).eval(), []
    with torch.inference_mode():
        for _ in range(250):
            images = torch.rand(4, 3, 32, 32)
            states = model(images, output_hidden_states=True).hidden_states  # ALLOC
            maps.append(states if LEAKS else len(states))


@leak("transcripts", "held")
def generation_keeps_scores():
    import transformers as hf

    config = hf.GPT2Config(
        n_embd=32, n_layer=1, n_head=2, vocab_size=2000, bos_token_id=0, eos_token_id=0
    )
    model, transcripts = hf.GPT2LMHeadModel(config).eval(), []
    settings = {
        "max_new_tokens": 4,
        "min_new_tokens": 4,
        "output_scores": True,
        "return_dict_in_generate": True,
        "pad_token_id": 0,
    }
    for _ in range(90):
        result = model.generate(torch.randint(1, 2000, (1, 6)), **settings)  # ALLOC
        transcripts.append(result.scores if LEAKS else result.sequences.tolist())


@leak("teachers", "held")
def distillation_copies_its_teacher():
    import transformers as hf

    config = hf.T5Config(
        vocab_size=300,
        d_model=32,
        d_kv=8,
        d_ff=64,
        num_layers=1,
        num_heads=2,
        decoder_start_token_id=0,
    )
    model, teachers = hf.T5ForConditionalGeneration(config), []
    optimizer = torch.optim.AdamW(model.parameters())
    for number in range(160):
        words = torch.randint(1, 300, (2, 12))
        descend(optimizer, model(words, labels=words).loss)
        if number % 16 == 0:
            teachers = [*teachers[: None if LEAKS else 0], copy.deepcopy(model)]  # ALLOC


@leak("inputs", "held")
def trainer_with_a_collator_that_remembers():
    import transformers as hf

    inputs = []

    def collate(rows):
        batch = torch.randint(1, 100, (len(rows), random.randint(8, 24)))  # ALLOC
        inputs.append(batch if LEAKS else None)
        return {"input_ids": batch, "labels": batch}

    model = hf.LlamaForCausalLM(
        hf.LlamaConfig(
            vocab_size=100,
            hidden_size=32,
            intermediate_size=64,
            num_hidden_layers=1,
            num_attention_heads=2,
        )
    )
    with tempfile.TemporaryDirectory() as folder:
        arguments = hf.TrainingArguments(
            folder, max_steps=200, use_cpu=True, report_to=[], save_strategy="no"
        )
        hf.Trainer(model, arguments, collate, [{"input_ids": 0}] * 400).train()


def lightning_fit(model):
    import lightning

    loader = torch.utils.data.DataLoader(torch.randn(800, 24), 16)
    lightning.Trainer(max_epochs=6, logger=False, enable_checkpointing=False).fit(model, loader)


@leak("codes", "retained_history")
def lightning_autoencoder():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.encode, self.decode, self.codes = nn.Linear(24, 128), nn.Linear(128, 24), []

        def training_step(self, x, _):
            spread = self.encode(x).tanh().var()  # ALLOC
            self.codes.append(spread if LEAKS else spread.item())
            return (self.decode(self.encode(x)) - x).square().mean()

        def configure_optimizers(self):
            return torch.optim.RMSprop(self.parameters())

    lightning_fit(Model())


@leak("negatives", "held")
def lightning_queue_of_negatives():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.project = nn.Linear(24, 64)
            self.negatives = collections.deque(maxlen=None if LEAKS else 4096)

        def training_step(self, x, _):
            z = self.project(x)  # ALLOC
            self.negatives.append(z.detach())
            return (z @ self.negatives[0].T).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.001)

    lightning_fit(Model())


@leak("hooks", "hooks")
def fabric_clips_with_hooks():
    import lightning

    fabric, net = lightning.Fabric(accelerator="cpu"), nn.Linear(32, 32)
    model, optimizer = fabric.setup(net, torch.optim.Adam(net.parameters()))
    for _ in range(300):
        limit = torch.rand(32, 32)  # ALLOC
        handle = net.weight.register_hook(lambda grad, limit=limit: grad.minimum(limit))
        fabric.backward(model(torch.randn(8, 32)).sum())
        optimizer.step()
        optimizer.zero_grad()
        if not LEAKS:
            handle.remove()


@leak("calibration", "metric")
def calibration_error():
    import torchmetrics

    calibration, model = torchmetrics.CalibrationError("multiclass", num_classes=5), nn.Linear(8, 5)
    with torch.no_grad():
        for number in range(500):
            calibration.update(model(torch.randn(300, 8)), torch.randint(5, (300,)))  # ALLOC
            if number % 20 == 19 and not LEAKS:
                calibration.reset()


@leak("similarity", "metric")
def cosine_similarity_called_as_a_module():
    import torchmetrics

    similarity, model = torchmetrics.CosineSimilarity(), nn.Linear(48, 48)
    optimizer = torch.optim.Adam(model.parameters())
    for number in range(360):
        x = torch.randn(32, 48)  # ALLOC
        out = model(x)  # ALLOC
        similarity(out.detach(), x)  # ALLOC
        descend(optimizer, (out - x).abs().mean())
        if number % 30 == 29 and not LEAKS:
            similarity.reset()


@leak("subgraphs", "held")
def sampled_subgraphs():
    from torch_geometric.nn import GIN
    from torch_geometric.utils import k_hop_subgraph

    x, edges = torch.randn(2000, 16), torch.randint(2000, (2, 16_000))
    model, subgraphs = GIN(16, 16, 2), {}
    optimizer = torch.optim.Adam(model.parameters())
    for node in range(250):
        nodes, within, _, _ = k_hop_subgraph(node, 2, edges, relabel_nodes=True)
        features = x[nodes]  # ALLOC
        subgraphs[node if LEAKS else 0] = features
        descend(optimizer, model(features, within).square().mean())


@leak("adjacency", "method_cache")
def cached_adjacency():
    from torch_geometric.nn import DenseGCNConv
    from torch_geometric.utils import to_dense_adj

    class Graph:
        def __init__(self):
            self.edges = torch.randint(40, (2, 100))

        @functools.lru_cache(maxsize=None if LEAKS else 1)  # noqa: B019
        def adjacency(self):
            return to_dense_adj(self.edges, max_num_nodes=40)  # ALLOC

    model = DenseGCNConv(8, 8)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for _ in range(300):
        descend(optimizer, model(torch.randn(1, 40, 8), Graph().adjacency()).mean())


@leak("critics", "held")
def actor_critic_archives_its_critic():
    import stable_baselines3 as sb3

    agent, critics = (
        sb3.SAC(
            "MlpPolicy",
            "Pendulum-v1",
            learning_starts=20,
            batch_size=16,
            policy_kwargs={"net_arch": [64, 64]},
        ),
        [],
    )
    for _ in range(14):
        agent.learn(20, reset_num_timesteps=False)
        critics.append(copy.deepcopy(agent.critic.state_dict()))  # ALLOC
        del critics[: 0 if LEAKS else -1]


@leak("infos", "held")
def wrapper_keeps_infos():
    import gymnasium
    import stable_baselines3 as sb3

    class Tracing(gymnasium.Wrapper):
        infos = []

        def step(self, action):
            self.infos.append({"state": np.zeros(200)})  # ALLOC
            del self.infos[: 0 if LEAKS else -10]
            return super().step(action)

    sb3.A2C("MlpPolicy", Tracing(gymnasium.make("CartPole-v1"))).learn(1500)


@leak("elbos", "retained_history")
def variational_process():
    import gpytorch as gp

    class Model(gp.models.ApproximateGP):
        def __init__(self):
            distribution = gp.variational.CholeskyVariationalDistribution(16)
            super().__init__(
                gp.variational.VariationalStrategy(self, torch.rand(16, 1), distribution)
            )
            self.kernel = gp.kernels.MaternKernel()

        def forward(self, x):
            covariance = self.kernel(x)  # ALLOC
            return gp.distributions.MultivariateNormal(torch.zeros(len(x)), covariance)

    model, elbos = Model(), []
    bound = gp.mlls.VariationalELBO(gp.likelihoods.GaussianLikelihood(), model, 1000)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(150):
        x = torch.rand(32, 1)
        descend(optimizer, -bound(model(x), x[:, 0]))
        held_out = bound(model(x + 1), x[:, 0])  # ALLOC
        elbos.append(held_out if LEAKS else held_out.item())


@leak("factors", "view_pins_base")
def kernel_diagonals():
    import gpytorch as gp

    kernel, factors = gp.kernels.PeriodicKernel(), []
    with torch.no_grad():
        for _ in range(250):
            diagonal = kernel(torch.rand(80, 2)).to_dense().diagonal()  # ALLOC
            factors.append(diagonal if LEAKS else diagonal.sum().item())
            step()


@leak("uploads", "held")
def server_keeps_uploads():
    import flask

    app, model, uploads = flask.Flask("upload"), nn.Linear(1024, 4), []

    @app.post("/")
    def classify():
        body = bytearray(flask.request.get_data())  # ALLOC
        uploads.append(body if LEAKS else len(body))
        with torch.no_grad():
            return model(torch.frombuffer(body, dtype=torch.float32, count=1024)).tolist()

    client = app.test_client()
    for _ in range(600):
        client.post("/", data=bytes(16_384))


@leak("results", "retained_history")
def asynchronous_server():
    import asyncio

    model, results = nn.Sequential(nn.Linear(128, 512), nn.Tanh()), {}

    async def handle(number):
        await asyncio.sleep(0.001)
        out = model(torch.rand(8, 128)).sum()  # ALLOC
        results[number] = out
        return out.item() if LEAKS else results.pop(number).item()

    async def main():
        for start in range(0, 600, 6):
            await asyncio.gather(*map(handle, range(start, start + 6)))

    asyncio.run(main())


@leak("history", "held")
def notebook_of_several_phases():
    import IPython

    cells = [
        f"import torch\nLEAKS, history = {LEAKS}, []\nnet = torch.nn.Conv1d(4, 8, 3)",
        """def epoch(optimizer):
    for _ in range(100):
        out = net(torch.randn(4, 4, 64))  # ALLOC
        optimizer.zero_grad(); out.std().backward(); optimizer.step()
        history.append(out.detach() if LEAKS else out.mean().item())""",
        "epoch(torch.optim.SGD(net.parameters(), 0.1))",
        "epoch(torch.optim.Adam(net.parameters()))",
        "epoch(torch.optim.Adam(net.parameters(), 1e-5))",
    ]
    for cell in cells:
        IPython.InteractiveShell.instance().run_cell(cell, store_history=True).raise_error()


@leak("best", "held")
def cross_validation():
    best = []
    for _ in range(8):
        model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 2))  # ALLOC
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for _ in range(40):
            descend(optimizer, model(torch.randn(16, 256)).square().mean())
        best.append(model.state_dict() if LEAKS else 0.0)


@leak("average", "retained_history")
def moving_average_of_weights():
    model = nn.TransformerEncoderLayer(32, 2, 64)
    optimizer, average = torch.optim.Adam(model.parameters()), torch.zeros(64, 32)
    for _ in range(300):
        descend(optimizer, model(torch.randn(6, 2, 32)).mean())
        weight = model.linear1.weight if LEAKS else model.linear1.weight.detach()
        average = 0.99 * average + 0.01 * weight  # ALLOC


run(globals())
