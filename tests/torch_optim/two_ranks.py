"""One of two processes that train together over loopback. Arguments: the rank and a folder."""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

from torch_runs import build, network, train, weights


def main(rank, folder):
    torch.set_num_threads(1)
    store = dist.FileStore(f"{folder}/store", 2)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=120)
    )
    half, results = slice(8 * rank, 8 * rank + 8), {}

    for name, steps, options in torch.load(f"{folder}/cases.pt"):
        for closure in [False, True] if name == "SALSA" else [False]:
            model = network().double()
            ddp = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
            optimizer, paced = build(name, ddp.parameters(), **options)
            rates = train(ddp, optimizer, steps, half, closure)
            results["ddp", name, closure] = rates, weights(model)
            if rank == 0:
                paced.state_dict()  # saving on one rank must not wait for the other

            model = fully_shard(network().double(), mesh=init_device_mesh("cpu", (2,)))
            rates = train(
                model, build(name, model.parameters(), **options)[0], steps, half, closure
            )
            model.reshard()
            whole = torch.cat([x.detach().full_tensor().flatten() for x in model.parameters()])
            results["fsdp", name, closure] = rates, whole

    own = [dist.new_group([member]) for member in range(2)][rank]
    optimizer, paced = build("SALSA", (model := network().double()).parameters())
    paced.process_group = own
    results["alone"] = train(model, optimizer, 20 + 10 * rank, half)

    torch.save(results, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
