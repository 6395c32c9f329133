"""Two gloo processes, each with half of every batch, against one process with all of it."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from torch_runs import build, network, train, weights

CASES = [
    ("SASA", 410, {"steps_per_epoch": 64}),
    ("SALSA", 50, {"total_steps": 100}),
    ("AutoLR", 50, {"total_steps": 100}),
]


def test_ddp_and_fsdp2_make_one_decision_for_all_ranks(tmp_path):
    torch.save(CASES, tmp_path / "cases.pt")
    here = Path(__file__).parent
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    paths = os.pathsep.join(filter(None, [str(here.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": paths}
    commands = ([sys.executable, here / "two_ranks.py", rank, tmp_path] for rank in "01")
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))

    model = network().double()
    alone = train(model, build("SALSA", model.parameters())[0], 20, slice(8))
    assert first.pop("alone") == alone != second.pop("alone")[:20]
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    for name, steps, options in CASES:
        model = network().double()
        rates = train(model, build(name, model.parameters(), **options)[0], steps)
        assert len(set(rates)) > 1
        for key in (key for key in first if key[1] == name):
            assert first[key][0] == pytest.approx(rates, rel=1e-5), key
            torch.testing.assert_close(first[key][1], weights(model), rtol=1e-4, atol=1e-5)
