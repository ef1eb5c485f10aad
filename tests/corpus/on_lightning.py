import lightning
import torchmetrics

import torch
from corpus import LEAKS, leak, run
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(32, 256), nn.ReLU(), nn.Linear(256, 10))
        self.outputs = []

    def training_step(self, batch, _):
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def validation_step(self, batch, _):
        self.log("sum", self.net(batch[0]).sum())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def fit(model, callbacks=(), workers=0, epochs=10):
    def loader(rows, **settings):
        return DataLoader(
            TensorDataset(torch.randn(rows, 32), torch.randint(10, (rows,))), 32, **settings
        )

    trainer = lightning.Trainer(
        max_epochs=epochs, logger=False, enable_checkpointing=False, callbacks=list(callbacks)
    )
    trainer.fit(model, loader(960, shuffle=True, num_workers=workers), loader(256))


@leak("outputs", "held")
def validation_outputs_never_cleared():
    class Model(Classifier):
        def validation_step(self, batch, _):
            self.outputs.append(self.net[0](batch[0]))  # ALLOC

        def on_validation_epoch_end(self):
            if not LEAKS:
                self.outputs.clear()

    fit(Model())


@leak("total", "retained_history")
def running_loss_is_a_tensor():
    class Model(Classifier):
        total = 0

        def training_step(self, batch, _):
            loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])  # ALLOC
            self.total = self.total + (loss if LEAKS else loss.item())  # ALLOC
            return loss

    fit(Model())


@leak("auroc", "metric")
def metric_never_reset():
    class Model(Classifier):
        def __init__(self):
            super().__init__()
            self.auroc = torchmetrics.AUROC("multiclass", num_classes=10)

        def training_step(self, batch, _):
            logits = self.net(batch[0])
            self.auroc.update(logits.detach().softmax(1), batch[1])  # ALLOC
            return nn.functional.cross_entropy(logits, batch[1])

        def on_train_epoch_end(self):
            if not LEAKS:
                self.auroc.reset()

    fit(Model())


@leak("gradients", "held")
def callback_logs_gradients():
    class Recorder(lightning.Callback):
        gradients = []

        def on_after_backward(self, trainer, model):
            gradient = model.net[2].weight.grad.clone()  # ALLOC
            self.gradients.append(gradient if LEAKS else gradient.norm().item())

    fit(Classifier(), [Recorder()])


@leak("outputs", "held")
def batches_from_workers():
    class Model(Classifier):
        def on_train_batch_end(self, result, batch, _):
            self.outputs.append(batch[0] * 2)  # ALLOC
            del self.outputs[: 0 if LEAKS else -3]

    fit(Model(), workers=2, epochs=6)


@leak("outputs", "held")
def state_of_each_epoch():
    class Model(Classifier):
        def on_train_epoch_end(self):
            state = {name: value.clone() for name, value in self.state_dict().items()}  # ALLOC
            self.outputs = [*self.outputs, state] if LEAKS else [state]

    fit(Model())


run(globals())
