"""A plain PyTorch loop in which nobody chooses the learning rate."""

import logging

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import statopt.torch

logging.basicConfig(level=logging.INFO, format="%(message)s")  # shows the decisions
torch.manual_seed(0)
pixels, labels = (torch.tensor(part) for part in load_digits(return_X_y=True))
pixels = pixels.float() / 16
loader = DataLoader(TensorDataset(pixels[:1500], labels[:1500]), batch_size=50, shuffle=True)
model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))

epochs = 20
optimizer = torch.optim.AdamW(model.parameters())
scheduler = statopt.torch.AutoLR(optimizer, total_steps=epochs * len(loader))
for _ in range(epochs):
    for inputs, targets in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
        scheduler.step()

accuracy = (model(pixels[1500:]).argmax(dim=1) == labels[1500:]).float().mean()
print(f"Accuracy on held-out digits: {accuracy:.1%}")
