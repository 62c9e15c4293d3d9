"""The saved settings of an embedding model's training. Its pooling is in `Settings.pooling`."""

import dataclasses
from typing import ClassVar

from wwm_tf.checkpoints.heads import HeadConfig

# Each is the name of a module in `losses`.
COSENT, IN_BATCH_NEGATIVES, SIMCSE = "cosent", "in_batch_negatives", "simcse"
USUAL_TEMPERATURE = 0.05


@dataclasses.dataclass(frozen=True)
class EmbeddingHead(HeadConfig):
    """It has no weights, so in transformers the model is a plain BertModel."""

    kind, transformers_task = "embedder", ""
    scopes: ClassVar = {}
    pytorch_names: ClassVar = {}
    loss: str = dataclasses.field(default=COSENT, compare=False)
    temperature: float = dataclasses.field(default=USUAL_TEMPERATURE, compare=False)

    @property
    def usage(self) -> None:
        return None

    def pipeline_advice(self, length: int) -> list[str]:
        return ["Open the bundle with SentenceTransformer, which pools and truncates as wwm_tf does."]
