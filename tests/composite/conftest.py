import sys

import pytest


@pytest.fixture(autouse=True)
def one_torch_thread():
    """The tensors are tiny, and torch's threads spin for long on a busy machine."""
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    if torch:
        torch.set_num_threads(1)
    yield
    if torch:
        torch.set_num_threads(threads)
