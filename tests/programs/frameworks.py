"""Trains with the transformers or the Lightning package, clean or with a planted leak."""

import sys
import tempfile

import torch

FRAMEWORK, LEAKS = sys.argv[1], sys.argv[2] == "leak"


def with_transformers(folder):
    import transformers

    class Trainer(transformers.Trainer):
        history = None

        def compute_loss(self, model, inputs, return_outputs=False, **_):
            outputs = model(**inputs, output_hidden_states=True)  # transformers
            if LEAKS and model.training:
                self.history = self.history or []
                self.history.append(outputs.hidden_states[-1].detach())
            return (outputs.loss, outputs) if return_outputs else outputs.loss

    sizes = {"hidden_size": 32, "intermediate_size": 64, "vocab_size": 100}
    config = transformers.BertConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    rows = [{"input_ids": torch.randint(100, (16,)), "labels": at % 2} for at in range(400)]
    arguments = transformers.TrainingArguments(
        folder,
        num_train_epochs=3,
        per_device_train_batch_size=4,
        logging_steps=10,
        eval_strategy="epoch",
        save_strategy="epoch",
        use_cpu=True,
    )
    model = transformers.BertForSequenceClassification(config)
    Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:40]).train()


def with_lightning(folder):
    import lightning
    from lightning.pytorch.demos.boring_classes import BoringModel, RandomDataset

    class Model(BoringModel):
        def __init__(self):
            super().__init__()
            self.outputs = []

        def training_step(self, batch, index):
            output = super().training_step(batch, index)
            self.log("loss", output["loss"], prog_bar=True)
            if LEAKS:
                self.outputs.append(batch.repeat(16, 1))  # lightning
            return output

    train, validation = (torch.utils.data.DataLoader(RandomDataset(32, n), 4) for n in (400, 40))
    lightning.Trainer(max_epochs=5, default_root_dir=folder).fit(Model(), train, validation)


with tempfile.TemporaryDirectory() as scratch:
    {"transformers": with_transformers, "lightning": with_lightning}[FRAMEWORK](scratch)
