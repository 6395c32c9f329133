"""SASA+ trains a softmax classifier on the digits, and cuts its own learning rate.

Needs the sklearn extra, for the data.
"""

import numpy as np
from sklearn.datasets import load_digits

import statopt

pixels, labels = load_digits(return_X_y=True)
pixels, wanted = pixels / 16, np.eye(10)[labels]
weights, bias = np.zeros((64, 10)), np.zeros(10)
EPOCHS, BATCHES, DECAY = 150, 56, 1e-3


def probabilities(rows):
    scores = pixels[rows] @ weights + bias
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def objective():
    log_loss = -np.log(probabilities(slice(None))[wanted == 1]).mean()
    return log_loss + DECAY / 2 * (np.sum(weights**2) + np.sum(bias**2))


optimizer = statopt.optim.SASA([weights, bias], lr=8.0, weight_decay=DECAY, steps_per_epoch=BATCHES)
rng = np.random.default_rng(0)
print(f"SASA+ on the digits, from a learning rate of {optimizer.rate:g}")
for _ in range(EPOCHS):
    for rows in np.array_split(rng.permutation(len(labels)), BATCHES):
        rate = optimizer.rate
        errors = (probabilities(rows) - wanted[rows]) / len(rows)
        optimizer.step([pixels[rows].T @ errors, errors.sum(axis=0)])
        if optimizer.rate < rate:
            print(f"  objective {objective():.4f} at {optimizer.decisions[-1]}")

accuracy = np.mean(probabilities(slice(None)).argmax(axis=1) == labels)
print(f"After {optimizer.steps} steps: objective {objective():.4f}, accuracy {accuracy:.1%}")
