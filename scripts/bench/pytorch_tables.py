"""Tables whose backward pass also makes Adagrad's update, on the CPU.

Each is a function rather than a module, so that no optimizer finds its weights. The libraries are
imported late, since the other workloads do without them.
"""

# mypy: disable-error-code="import-not-found"

from collections.abc import Callable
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


def torchrec_tables(tables: list[Tensor], rate: float, mean: bool) -> FusedTables:
    from torchrec import EmbeddingBagConfig, KeyedJaggedTensor, PoolingType
    from torchrec.modules.fused_embedding_modules import FusedEmbeddingBagCollection

    names = [f"table{at}" for at in range(len(tables))]
    pooling = PoolingType.MEAN if mean else PoolingType.SUM
    configs = [
        EmbeddingBagConfig(*table.shape, name=name, feature_names=[name], pooling=pooling)
        for name, table in zip(names, tables, strict=True)
    ]
    bags = FusedEmbeddingBagCollection(configs, torch.optim.Adagrad, {"lr": rate, "eps": EPSILON})
    for name, table in zip(names, tables, strict=True):
        bags.embedding_bags[name].weight.detach().copy_(table)

    def prepare(ids: Tensor, offsets: Tensor) -> Any:
        batch = KeyedJaggedTensor(names, ids.int(), lengths=offsets.diff().int())
        batch.to_dict()  # It keeps the result, which the lookup needs.
        return batch

    return FusedTables(prepare, lambda batch: bags(batch).values())


FUSED_TABLES = {"FBGEMM": fbgemm_tables, "TorchRec": torchrec_tables}
