import tempfile

import transformers as hf

import torch
from corpus import LEAKS, leak, run

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 200}


def bert():
    return hf.BertForSequenceClassification(hf.BertConfig(intermediate_size=64, **SIZES))


def gpt():
    return hf.GPT2LMHeadModel(
        hf.GPT2Config(n_positions=64, bos_token_id=0, eos_token_id=0, **SIZES)
    )


def tokens(*shape):
    return torch.randint(1, 200, shape)


def train(model, trainer=hf.Trainer, callbacks=(), **settings):
    rows = [{"input_ids": tokens(16), "labels": n % 2} for n in range(320)]
    settings = {"max_steps": 160, "logging_steps": 20, "save_strategy": "no", **settings}
    with tempfile.TemporaryDirectory() as folder:
        arguments = hf.TrainingArguments(folder, use_cpu=True, report_to=[], **settings)
        trainer(
            model, arguments, train_dataset=rows, eval_dataset=rows[:64], callbacks=list(callbacks)
        ).train()


@leak("seen", "retained_history")
def trainer_keeps_losses():
    class Custom(hf.Trainer):
        seen = []

        def compute_loss(self, model, inputs, **_):
            loss = model(**inputs).loss  # ALLOC
            self.seen.append(loss if LEAKS else loss.item())
            return loss

    train(bert(), Custom)


@leak("snapshots", "held")
def callback_copies_weights():
    class Keeper(hf.TrainerCallback):
        snapshots = []

        def on_log(self, args, state, control, model, **_):
            if not LEAKS:
                self.snapshots.clear()
            self.snapshots.append({k: v.clone() for k, v in model.state_dict().items()})  # ALLOC

    train(bert(), callbacks=[Keeper()], logging_steps=10)


@leak("activations", "retained_history")
def forward_hook_collects():
    model, activations = bert(), []

    def collect(module, inputs, output):
        activations.append(output)
        if not LEAKS:
            activations.pop()

    model.bert.pooler.register_forward_hook(collect)
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(150):
        model(tokens(4, 16), labels=torch.zeros(4).long()).loss.backward()  # ALLOC
        optimizer.step()
        optimizer.zero_grad()


@leak("vectors", "view_pins_base")
def embeddings_are_views():
    model, vectors = bert().bert.eval(), []
    with torch.no_grad():
        for _ in range(200):
            first = model(tokens(1, 48)).last_hidden_state[0, 0]  # ALLOC
            vectors.append(first if LEAKS else first.mean().item())


@leak("scores", "retained_history")
def scoring_without_no_grad():
    model, scores = gpt().eval(), []
    for _ in range(120):
        batch = tokens(2, 24)
        loss = model(batch, labels=batch).loss  # ALLOC
        scores.append(loss if LEAKS else loss.item())


@leak("sessions", "held")
def key_value_caches_by_session():
    model, sessions = gpt().eval(), {}
    with torch.no_grad():
        for request in range(200):
            past = model(tokens(1, 32), use_cache=True).past_key_values  # ALLOC
            sessions[request if LEAKS else request % 4] = past


@leak("hooks", "hooks")
def hook_for_each_batch():
    model = bert().eval()
    with torch.no_grad():
        for _ in range(200):
            mask = torch.rand(64, 32)  # ALLOC
            handle = model.bert.pooler.register_forward_hook(lambda *_, mask=mask: None)
            model(tokens(2, 16))
            if not LEAKS:
                handle.remove()


@leak("kept", "held")
def evaluation_keeps_logits():
    class Custom(hf.Trainer):
        kept = []

        def prediction_step(self, *arguments, **keywords):
            result = super().prediction_step(*arguments, **keywords)
            probe = torch.zeros(8, 512)  # ALLOC
            self.kept += [probe] * LEAKS
            return result

    train(bert(), Custom, eval_strategy="steps", eval_steps=16)


run(globals())
