"""A plain PyTorch loop in which nobody chooses the learning rate. Needs the torch extra."""

import logging

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import statopt.torch

logging.basicConfig(level=logging.INFO, format="%(message)s")  # shows the decisions
torch.manual_seed(0)

# Three noisy spiral arms, one for each class.
labels, radius = torch.randint(3, (2000,)), 0.2 + 2 * torch.rand(2000)
angle = 3 * radius + 2 * torch.pi * labels / 3 + 0.3 * torch.randn(2000)
points = radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)
loader = DataLoader(TensorDataset(points[:1500], labels[:1500]), batch_size=50, shuffle=True)
model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 3))

epochs = 20
optimizer = torch.optim.AdamW(model.parameters())
scheduler = statopt.torch.AutoLR(optimizer, total_steps=epochs * len(loader))
for _ in range(epochs):
    for inputs, targets in loader:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), targets).backward()
        optimizer.step()
        scheduler.step()

accuracy = (model(points[1500:]).argmax(dim=1) == labels[1500:]).float().mean()
print(f"Accuracy on held-out points: {accuracy:.1%}")
