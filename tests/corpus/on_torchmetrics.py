import torchmetrics as tm

import torch
from corpus import LEAKS, leak, run, step


@leak("correlation", "metric")
def spearman():
    correlation, model = tm.SpearmanCorrCoef(), torch.nn.Linear(16, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for number in range(600):
        out, target = model(torch.randn(256, 16))[:, 0], torch.randn(256)  # ALLOC
        (out - target).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        correlation.update(out.detach(), target)
        if number % 40 == 39 and not LEAKS:
            correlation.compute()
            correlation.reset()


@leak("metrics", "metric")
def collection():
    thresholds = None if LEAKS else 20
    metrics = tm.MetricCollection(
        [tm.AveragePrecision("binary", thresholds=thresholds), tm.Accuracy("binary")]
    )
    for _ in range(300):
        metrics.update(torch.rand(512), torch.randint(2, (512,)))  # ALLOC
        step()


@leak("made", "held")
def a_metric_for_each_batch():
    made = []
    for _ in range(200):
        matrix = tm.ConfusionMatrix("multiclass", num_classes=40)  # ALLOC
        matrix.update(torch.randint(40, (64,)), torch.randint(40, (64,)))
        made.append(matrix if LEAKS else int(matrix.compute().trace()))
        step()


@leak("retrieval", "metric")
def retrieval():
    retrieval = tm.retrieval.RetrievalMRR()
    for number in range(400):
        retrieval.update(torch.rand(200), torch.rand(200) > 0.5, torch.randint(9, (200,)))  # ALLOC
        if number % 25 == 24 and not LEAKS:
            retrieval.reset()
        step()


run(globals())
