"""A classifier that leans on a spurious feature fails small groups; group DRO does not.

Needs the plot extra.
"""

import matplotlib.pyplot as plt
import numpy as np

import statopt
from statopt.problems import ERM, GroupDRO

# Synthetic birds. The background is easier to see, and agrees with the bird 95% of the time.
rng = np.random.default_rng(0)
n = 20_000
bird = rng.choice([-1, 1], n)
background = np.where(rng.random(n) < 0.95, bird, -bird)
X = np.c_[bird, 2 * background, np.zeros((n, 8))] + rng.normal(size=(n, 10))
names = np.array(
    [["landbird\non land", "landbird\non water"], ["waterbird\non land", "waterbird\non water"]]
)
groups = names[(bird + 1) // 2, (background + 1) // 2]

model = {"loss": "logistic", "l2": 1e-4, "fit_intercept": True}
average = statopt.minimize(ERM(X, bird, **model))
robust = statopt.minimize(GroupDRO(X, bird, groups, **model))
labels = robust.details["groups"]
print(robust.message)

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for shift, name, result in [(-0.2, "ERM", average), (0.2, "GroupDRO", robust)]:
    correct = np.sign(X @ result.x + result.intercept) == bird
    accuracies = [correct[groups == label].mean() for label in labels]
    left.bar(np.arange(4) + shift, accuracies, 0.4, label=name)
    print(f"{name}: accuracy {correct.mean():.1%} in all, {min(accuracies):.1%} in the worst group")
left.set_xticks(range(4), labels)
left.set(ylabel="training accuracy", ylim=(0, 1.15))
left.legend(ncols=2, loc="upper center")
right.bar(labels, robust.details["weights"], color="C1")
right.set_ylabel("worst-case weight")
plt.show()
