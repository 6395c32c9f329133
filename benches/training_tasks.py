"""The training problems on which learning-rate rules are compared. Each takes seconds on a core.

``MAIN`` are ordinary runs and ``HARD`` are settings in which rules of this kind tend to fail. Both
were used to choose the rules' constants. ``UNSEEN`` were not.
"""

import io
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import corpora

Examples = tuple[Tensor, Tensor]
WORDS, SPAN = 1000, 16
PRETRAINED = "EleutherAI/pythia-14m"


def cross_entropy(scores: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(scores.flatten(0, -2), labels.flatten())


@dataclass(frozen=True)
class Task:
    data: Callable[[], tuple[Examples, Examples]]  # for training and for validation
    model: Callable[[], nn.Module]
    steps: int
    batch: int
    rate: float  # where the sweep begins, in the units of torch's optimiser
    optimizer: str = "momentum"  # or sgd, adamw, rmsprop
    decay: float = 0.0
    clip: float | None = None
    loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy

    def batches(self, seed: int) -> Iterator[Examples]:
        (inputs, targets), _ = self.data()
        rng, whole = np.random.default_rng(seed), len(inputs) // self.batch
        epochs = -(-self.steps // whole)
        order = [rng.permutation(len(inputs))[: whole * self.batch] for _ in range(epochs)]
        for rows in torch.from_numpy(np.concatenate(order)).view(-1, self.batch)[: self.steps]:
            yield inputs.index_select(0, rows), targets.index_select(0, rows)

    @torch.no_grad()
    def validation_loss(self, model: nn.Module) -> float:
        inputs, targets = self.data()[1]
        model.eval()
        size = max(self.batch, len(inputs) // 20)
        parts = zip(inputs.split(size), targets.split(size), strict=True)
        return sum(float(self.loss(model(x), y)) * len(x) for x, y in parts) / len(inputs)


def _archive(name: str) -> dict[str, bytes]:
    with tarfile.open(corpora.locate(name)) as archive:
        return {m.name: archive.extractfile(m).read() for m in archive if m.isfile()}


@cache
def fashion() -> tuple[Examples, Examples]:
    def split(name: str) -> Examples:
        pixels, labels = corpora.fashion_mnist(name)
        return torch.from_numpy(pixels).float().sub_(0.286).div_(0.353), torch.from_numpy(labels)

    return split("train"), split("t10k")


@cache
def cifar() -> tuple[Examples, Examples]:
    """2,000 training and 400 validation images of each class, at half the resolution."""
    from PIL import Image

    files = _archive("cifar10_jpeg.tar.gz")

    def split(name: str, each: int) -> Examples:
        paths = sorted(path for path in files if path.startswith(name) and path.endswith(".jpg"))
        per_class = len(paths) // 10
        chosen = [i for i in range(len(paths)) if i % per_class < each]
        pixels = np.array([Image.open(io.BytesIO(files[paths[i]])).reduce(2) for i in chosen])
        images = (torch.from_numpy(pixels).float() / 255 - 0.47) / 0.24
        return images.movedim(3, 1), torch.tensor(chosen) // per_class

    return split("train", 2000), split("test", 400)


def _classes(data, low: int, count: int | None = None) -> tuple[Examples, Examples]:
    """Five classes from ``low`` on, and at most ``count`` training examples."""
    parts = []
    for (inputs, labels), limit in zip(data(), (count, None), strict=True):
        rows = np.flatnonzero(((labels >= low) & (labels < low + 5)).numpy())
        rows = np.random.default_rng(0).permutation(rows)[:limit]
        parts.append((inputs[rows], labels[rows] - low))
    return parts[0], parts[1]


@cache
def _wikitext() -> tuple[np.ndarray, np.ndarray, list[str]]:
    files = {path.split("/")[-1]: data for path, data in _archive("wikitext2.tar.gz").items()}
    train, valid = (np.load(io.BytesIO(files[name])) for name in ("train.npy", "validate.npy"))
    return train, valid, files["type.info"].decode().split("\n")


def _next_token(tokens: np.ndarray, span: int, every: int = 1) -> Examples:
    size = (len(tokens) - 1) // span * span
    ids = torch.as_tensor(tokens, dtype=torch.int64)
    return ids[:size].view(-1, span)[::every], ids[1 : size + 1].view(-1, span)[::every]


@cache
def words() -> tuple[Examples, Examples]:
    """Wikitext-2 with one id for all but the commonest words."""
    train, valid, vocabulary = _wikitext()
    code = np.full(len(vocabulary), WORDS - 1)
    code[np.argsort(-np.bincount(train), kind="stable")[: WORDS - 1]] = np.arange(WORDS - 1)
    return _next_token(code[train], SPAN), _next_token(code[valid], SPAN, every=4)


@cache
def subwords() -> tuple[Examples, Examples]:
    """The start of Wikitext-2, as the pretrained model's tokens."""
    from transformers import AutoTokenizer

    train, valid, vocabulary = _wikitext()
    tokenizer = AutoTokenizer.from_pretrained(PRETRAINED)

    def tokens(ids: np.ndarray) -> np.ndarray:
        text = " ".join(vocabulary[i] for i in ids).replace("<eos>", "\n")
        return np.array(tokenizer(text)["input_ids"])

    return _next_token(tokens(train[:400_000]), 32), _next_token(tokens(valid), 32, every=64)


@cache
def friedman() -> tuple[Examples, Examples]:
    """Friedman's first problem times ten, with targets near 144 and a noise variance of 100."""
    from sklearn.datasets import make_friedman1

    X, y = make_friedman1(24_000, noise=1.0, random_state=0)
    inputs, targets = torch.tensor((X - 0.5) * 12**0.5).float(), torch.tensor(10 * y).float()
    return (inputs[:20_000], targets[:20_000, None]), (inputs[20_000:], targets[20_000:, None])


@cache
def adult() -> tuple[Examples, Examples]:
    X, y = corpora.adult()
    inputs = torch.tensor((X - X.mean(0)) / np.maximum(X.std(0), 0.5)).float()
    labels = torch.tensor(y > 0).long()
    return (inputs[:26_000], labels[:26_000]), (inputs[26_000:], labels[26_000:])


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    pairs = zip(widths, widths[1:], strict=False)  # noqa: RUF007
    return nn.Sequential(*[m for pair in pairs for m in (nn.Linear(*pair), activation())][:-1])


class Stage(nn.Module):
    """Halves the resolution, then applies one residual block."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.down, self.first, self.second = (
            nn.Sequential(nn.Conv2d(width, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after))
            for width, stride in ((before, 2), (after, 1), (after, 1))
        )

    def forward(self, images: Tensor) -> Tensor:
        images = self.down(images).relu()
        return (images + self.second(self.first(images).relu())).relu()


def resnet(classes: int = 10) -> nn.Module:
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, classes)
    return nn.Sequential(Stage(3, 16), Stage(16, 32), *head).to(memory_format=torch.channels_last)


def convnet() -> nn.Module:
    """No normalisation, and dropout before the head."""
    body = nn.Conv2d(1, 8, 5, 2), nn.ReLU(), nn.Conv2d(8, 16, 3, 2), nn.ReLU(), nn.Flatten()
    return nn.Sequential(nn.Unflatten(1, (1, 28, 28)), *body, nn.Dropout(0.1), nn.Linear(400, 10))


class Recurrent(nn.Module):
    def __init__(self, cell: type[nn.RNNBase] = nn.LSTM, width: int = 48) -> None:
        super().__init__()
        self.words, self.scores = nn.Embedding(WORDS, width), nn.Linear(width, WORDS)
        self.cell = cell(width, width, batch_first=True)

    def forward(self, ids: Tensor) -> Tensor:
        return self.scores(self.cell(self.words(ids))[0])


class Transformer(nn.Module):
    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.words, self.places = nn.Embedding(WORDS, width), nn.Parameter(torch.zeros(SPAN, width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 2, 2 * width, 0.0, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.scores = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, WORDS))
        self.future = torch.full((SPAN, SPAN), -torch.inf).triu(1)

    def forward(self, ids: Tensor) -> Tensor:
        states = self.words(ids) + self.places
        for block in self.blocks:
            states = block(states, self.future, is_causal=True)
        return self.scores(states)


class Pretrained(nn.Module):
    def __init__(self) -> None:
        from transformers import AutoModelForCausalLM

        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(PRETRAINED, dtype=torch.float32).train()

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(ids, use_cache=False).logits


def transfer(source: Task, count: int, **settings) -> Task:
    """Trains ``source`` on classes 5-9 once; the task is classes 0-4, with a new last layer."""

    @cache
    def body() -> dict[str, Tensor]:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            model = source.model()
            optimizer = torch.optim.AdamW(model.parameters(), source.rate, fused=True)
            for x, y in replace(source, data=lambda: _classes(source.data, 5)).batches(0):
                optimizer.zero_grad()
                source.loss(model(x), y).backward()
                optimizer.step()
        return nn.Sequential(*list(model)[:-1]).state_dict()

    def model() -> nn.Module:
        fresh = source.model()
        fresh.load_state_dict(body(), strict=False)
        return fresh

    return Task(cache(lambda: _classes(source.data, 0, count)), model, **settings)


def _to_itself() -> tuple[Examples, Examples]:
    (train, _), (valid, _) = fashion()
    return (train, train), (valid, valid)


_mlp_source = Task(fashion, lambda: mlp(784, 64, 64, 5), 937, 32, 1e-3)
_resnet_source = Task(cifar, lambda: resnet(5), 1200, 64, 3e-3)

MAIN = {
    "resnet": Task(cifar, resnet, 2500, 64, 0.3, decay=5e-4),
    "lstm": Task(words, Recurrent, 3000, 16, 3.0, clip=0.25),
    "transformer": Task(words, Transformer, 2500, 16, 1e-2, "adamw", 0.1, 1.0),
    "short": Task(fashion, lambda: mlp(784, 64, 64, 10), 1404, 128, 0.1, decay=5e-4),
    "regression": Task(friedman, lambda: mlp(10, 64, 64, 1), 4000, 64, 3e-4, loss=F.mse_loss),
    "finetune": transfer(
        _mlp_source, 5000, steps=468, batch=32, rate=1e-2, optimizer="adamw", decay=0.01
    ),
    "logistic": Task(fashion, lambda: nn.Linear(784, 10), 4680, 128, 1e-2, decay=1e-4),
    "pretrained": Task(subwords, Pretrained, 150, 4, 1e-4, "adamw", 0.01, 1.0),
}
HARD = {
    "lstm_plain": replace(MAIN["lstm"], optimizer="sgd", rate=30.0),
    "short_plain": replace(MAIN["short"], optimizer="sgd", rate=0.3),
    "resnet_long": replace(MAIN["resnet"], steps=10_000, rate=1.0),
    "resnet_finetune": transfer(
        _resnet_source, 2000, steps=500, batch=32, rate=3e-3, optimizer="adamw", decay=0.01
    ),
    "transformer_batch_2": replace(MAIN["transformer"], batch=2, rate=3e-3),
    "short_batch_2048": replace(MAIN["short"], batch=2048, steps=290, optimizer="adamw", rate=1e-2),
    "regression_batch_8": replace(MAIN["regression"], batch=8, rate=1e-4),
    "regression_400": replace(MAIN["regression"], steps=400),
}
UNSEEN = {
    "autoencoder": Task(
        _to_itself, lambda: mlp(784, 64, 16, 64, 784), 1500, 64, 3e-3, "adamw", loss=F.mse_loss
    ),
    "convnet_plain": Task(fashion, convnet, 2000, 32, 0.1, "sgd"),
    "tabular": Task(adult, lambda: mlp(108, 32, 32, 2, activation=nn.Tanh), 2000, 64, 0.03),
    "gru_rmsprop": Task(words, lambda: Recurrent(nn.GRU, 32), 1000, 16, 1e-2, "rmsprop"),
    "finetune_momentum": transfer(_mlp_source, 2000, steps=600, batch=16, rate=1e-2),
}
TASKS = MAIN | HARD | UNSEEN
