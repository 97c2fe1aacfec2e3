"""Tables whose backward pass also makes Adagrad's update, on the CPU.

Each is a function rather than a module, so that no optimizer finds its weights. The libraries are
imported late, since the other workloads do without them.
"""

# mypy: disable-error-code="import-not-found"

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

EPSILON = 1e-10


class FusedTables(NamedTuple):
    """The ids and offsets give all bags of one table after another. A result has them in a row."""

    prepare: Callable[[Tensor, Tensor], Any]
    look_up: Callable[[Any], Tensor]


def fbgemm_tables(tables: list[Tensor], rate: float, mean: bool) -> FusedTables:
    import fbgemm_gpu.split_table_batched_embeddings_ops_training as fbgemm

    place = fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
    bags = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(*table.shape, *place) for table in tables],
        optimizer=fbgemm.OptimType.EXACT_ADAGRAD,
        learning_rate=rate,
        eps=EPSILON,
        pooling_mode=fbgemm.PoolingMode.MEAN if mean else fbgemm.PoolingMode.SUM,
        bounds_check_mode=fbgemm.BoundsCheckMode.NONE,
    )
    for own, table in zip(bags.split_embedding_weights(), tables, strict=True):
        own.copy_(table)
    return FusedTables(lambda *batch: batch, lambda batch: bags(*batch))


def torchrec_configs(tables: list[Tensor], mean: bool) -> list[Any]:
    from torchrec import EmbeddingBagConfig, PoolingType

    pooling = PoolingType.MEAN if mean else PoolingType.SUM
    return [
        EmbeddingBagConfig(*table.shape, name=f"t{at}", feature_names=[f"t{at}"], pooling=pooling)
        for at, table in enumerate(tables)
    ]


def torchrec_batch(configs: list[Any], ids: Tensor, offsets: Tensor) -> Any:
    from torchrec import KeyedJaggedTensor

    names = [config.name for config in configs]
    batch = KeyedJaggedTensor(names, ids.int(), lengths=offsets.diff().int())
    batch.to_dict()  # It keeps the result, which the lookup needs.
    return batch


def torchrec_tables(tables: list[Tensor], rate: float, mean: bool) -> FusedTables:
    from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection

    configs = torchrec_configs(tables, mean)
    bags = FusedEmbeddingBagCollection(configs, torch.optim.Adagrad, {"lr": rate, "eps": EPSILON})
    for config, table in zip(configs, tables, strict=True):
        bags.embedding_bags[config.name].weight.detach().copy_(table)
    return FusedTables(partial(torchrec_batch, configs), lambda batch: bags(batch).values())


def sharded_tables(tables: list[Tensor], rate: float, mean: bool) -> FusedTables:
    """Over the ranks of the process group, as TorchRec's planner places them."""
    from torch.distributed.optim import _apply_optimizer_in_backward
    from torchrec import EmbeddingBagCollection
    from torchrec.distributed import DistributedModelParallel
    from torchrec.distributed.planner import (
        EmbeddingShardingPlanner,
        ParameterConstraints,
        Topology,
    )

    configs = torchrec_configs(tables, mean)
    whole = EmbeddingBagCollection(configs, device=torch.device("meta"))
    _apply_optimizer_in_backward(
        torch.optim.Adagrad, whole.parameters(), {"lr": rate, "eps": EPSILON}
    )
    # Each rank would update its own copy of a replicated table before the gradients are summed.
    split = ParameterConstraints(sharding_types=["table_wise", "column_wise"], min_partition=8)
    planner = EmbeddingShardingPlanner(
        Topology(torch.distributed.get_world_size(), "cpu"),
        constraints={config.name: split for config in configs},
    )
    plan = planner.collective_plan(whole, pg=torch.distributed.group.WORLD)
    bags = DistributedModelParallel(whole, device=torch.device("cpu"), plan=plan)
    state = bags.state_dict()
    for config, table in zip(configs, tables, strict=True):
        for shard in state[f"embedding_bags.{config.name}.weight"].local_shards():
            first, width = shard.metadata.shard_offsets[1], shard.metadata.shard_sizes[1]
            shard.tensor.detach().copy_(table[:, first : first + width])

    def look_up(batch: Any) -> Tensor:
        """They arrive in the order of their ranks."""
        rows = bags(batch).wait().to_dict()
        return torch.cat([rows[config.name] for config in configs], dim=1)

    return FusedTables(partial(torchrec_batch, configs), look_up)


FUSED_TABLES = {
    "FBGEMM": fbgemm_tables,
    "TorchRec": torchrec_tables,
    "sharded TorchRec": sharded_tables,
}
