"""Each benchmark workload's model in PyTorch, by name."""

from pathlib import Path

from pytorch_click import Click
from pytorch_models import Classify, ComposedLstm, Crf, G2p, Lm, Sparse, Tag, Workload, map_weights
from pytorch_sasrec import Sasrec
from pytorch_transformers import Encoder, Finetune

WORKLOADS = {
    "classify": Classify,
    "composed_lstm": ComposedLstm,
    "encoder": Encoder,
    "finetune": Finetune,
    "tag": Tag,
    "crf": Crf,
    "lm": Lm,
    "g2p": G2p,
    "sparse": Sparse,
    "click": Click,
    "sasrec": Sasrec,
}


def load_model(name: str, path: Path, sparse: bool, padded: bool, **options: object) -> Workload:
    weights = map_weights(path)
    model: Workload = WORKLOADS[name](weights, sparse, padded, **options)
    model.load_state_dict(model.own_weights(weights))
    return model
