"""AutoLR is returned like any other scheduler. Needs lightning and scikit-learn."""

import lightning
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import statopt.torch


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))

    def training_step(self, batch):
        return nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        steps = self.trainer.estimated_stepping_batches
        return [optimizer], [statopt.torch.AutoLR(optimizer, total_steps=steps)]


lightning.seed_everything(0)
pixels, labels = (torch.tensor(part) for part in load_digits(return_X_y=True))
pixels = pixels.float() / 16
loader = DataLoader(TensorDataset(pixels[:1500], labels[:1500]), batch_size=50, shuffle=True)

model = Classifier()
trainer = lightning.Trainer(
    max_epochs=15, devices=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
)
trainer.fit(model, loader)

for decision in model.lr_schedulers().decisions:
    if not decision.routine:
        print(decision)
accuracy = (model.layers(pixels[1500:]).argmax(dim=1) == labels[1500:]).float().mean()
print(f"Accuracy on held-out digits: {accuracy:.1%}")
