"""Lightning, Hugging Face's Trainer and torch.compile, each against a plain loop."""

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import ConstantLR
from torch.utils.data import DataLoader, TensorDataset

from torch_runs import INPUTS, SCHEDULERS, TARGETS, build, full_loss, network, train, weights

pytestmark = pytest.mark.filterwarnings("ignore")
names = pytest.mark.parametrize("name", ["SASA", "SALSA", "AutoLR"])
DATA = TensorDataset(INPUTS.flatten(0, 1), TARGETS.flatten(0, 1))


def fit(name, folder, epochs, resume=None, batch_size=16, **settings):
    lightning = pytest.importorskip("lightning")

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = network()

        def training_step(self, batch):
            return (self.model(batch[0]) - batch[1]).square().mean()

        def configure_optimizers(self):
            optimizer, self.paced = build(name, self.parameters(), total_steps=256)
            return ([optimizer], [self.paced]) if name in SCHEDULERS else optimizer

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=epochs, default_root_dir=folder, **quiet, **settings
    )
    trainer.fit(module := Module(), DataLoader(DATA, batch_size), ckpt_path=resume)
    return module, trainer.checkpoint_callback.best_model_path


@names
def test_lightning_with_a_resume_equals_a_plain_loop(name, tmp_path):
    _, checkpoint = fit(name, tmp_path, 1)
    module, _ = fit(name, tmp_path, 4, checkpoint)
    plain = network()
    train(plain, build(name, plain.parameters(), total_steps=256)[0], 256, closure=True)
    assert torch.equal(weights(module), weights(plain))


@names
def test_lightning_with_accumulation_clipping_and_mixed_precision(name, tmp_path):
    settings = {"accumulate_grad_batches": 4, "gradient_clip_val": 1.0, "precision": "bf16-mixed"}
    module, _ = fit(name, tmp_path, 4, batch_size=4, **settings)
    assert module.paced.steps == 256
    assert full_loss(module.model) < 0.15


@names
@pytest.mark.filterwarnings("error:statopt sets")
def test_the_hugging_face_trainer_trains_logs_and_resumes(name, tmp_path):
    transformers = pytest.importorskip("transformers")

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = network()

        def forward(self, inputs, labels):
            return {"loss": (self.model(inputs) - labels).square().mean()}

    def run(resume=None):
        model = Model()
        optimizer, paced = build(name, model.parameters(), total_steps=200)
        arguments = transformers.TrainingArguments(
            tmp_path, max_steps=200, save_steps=40, logging_steps=1, disable_tqdm=True,
            per_device_train_batch_size=8, gradient_accumulation_steps=2, use_cpu=True,
        )  # fmt: skip
        examples = [{"inputs": x, "labels": y} for x, y in DATA]
        scheduler = paced if name in SCHEDULERS else ConstantLR(optimizer, 1.0)
        trainer = transformers.Trainer(
            model, arguments, train_dataset=examples, optimizers=(optimizer, scheduler)
        )
        trainer.train(resume)
        return model.model, paced, trainer.state.log_history

    model, paced, history = run()
    assert paced.steps == 200
    assert full_loss(model) < 0.15
    assert torch.equal(weights(run(str(tmp_path / "checkpoint-40"))[0]), weights(model))
    assert history[-2]["learning_rate"] == pytest.approx(paced.rate)


@names
@pytest.mark.parametrize("closure", [False, True])
def test_a_compiled_model_trains_as_an_eager_one_and_compiles_once(name, closure):
    from torch._dynamo.testing import CompileCounterWithBackend

    def run(wrap):
        model = network(nn.BatchNorm1d(8))
        train(wrap(model), build(name, model.parameters(), total_steps=40)[0], 40, closure=closure)
        return model.state_dict()

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    torch.testing.assert_close(run(lambda m: torch.compile(m, backend=counter)), run(lambda m: m))
    assert counter.frame_count == 1


@pytest.mark.parametrize("search", [False, True])
def test_lightning_with_manual_optimisation(search):
    lightning = pytest.importorskip("lightning")
    trials = []

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model, self.automatic_optimization = network(), False

        def training_step(self, batch):
            def loss():
                trials.append(not torch.is_grad_enabled())
                return (self.model(batch[0]) - batch[1]).square().mean()

            optimizer = self.optimizers()
            optimizer.zero_grad()
            self.manual_backward(loss())
            optimizer.step(**({"evaluate": loss} if search else {}))

        def configure_optimizers(self):
            optimizer, self.paced = build("SALSA", self.parameters())
            return optimizer

    trainer = lightning.Trainer(accelerator="cpu", max_steps=10, barebones=True)
    trainer.fit(module := Module(), DataLoader(DATA, 16))
    assert module.paced.steps == 10
    assert any(trials) == search
