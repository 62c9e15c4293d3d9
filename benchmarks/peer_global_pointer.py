"""The efficient GlobalPointer over the BERT of transformers, which has no such head of its own."""

import torch
import transformers
from transformers.modeling_outputs import TokenClassifierOutput

_KEY_SIZE, _NO_SPAN = 64, -1e9


class BertForGlobalPointer(torch.nn.Module):
    def __init__(self, config: transformers.BertConfig) -> None:
        super().__init__()
        self.bert = transformers.BertModel(config, add_pooling_layer=False)
        self.projection = torch.nn.Linear(config.hidden_size, 2 * _KEY_SIZE)
        self.edges = torch.nn.Linear(2 * _KEY_SIZE, 2 * config.num_labels)

    def forward(
        self, input_ids: torch.Tensor, attention_mask: torch.Tensor, labels: torch.Tensor | None = None
    ) -> TokenClassifierOutput:
        """`labels` is [4, entities]: the row, the type, the first token and the last token of each."""
        projected = self.projection(self.bert(input_ids, attention_mask).last_hidden_state)
        places = torch.arange(input_ids.shape[1])
        angles = places[:, None] * 10_000 ** -(torch.arange(0, _KEY_SIZE, 2) / _KEY_SIZE)
        rotated = torch.view_as_complex(projected.unflatten(2, (2, -1, 2))) * torch.exp(1j * angles)[:, None]
        query, key = torch.view_as_real(rotated).flatten(3).unbind(2)
        is_span = attention_mask[:, None] & (places[:, None] <= places)
        starts, ends = self.edges(projected).mT.chunk(2, 1)
        scores = torch.where(is_span, query @ key.mT / _KEY_SIZE**0.5, _NO_SPAN)[:, None]
        scores = scores + starts[..., None] + ends[:, :, None]
        if labels is None:
            return TokenClassifierOutput(logits=scores)
        is_entity = torch.zeros_like(scores, dtype=torch.bool).index_put_(tuple(labels), torch.tensor(True))
        sides = torch.where(is_entity, -scores, _NO_SPAN), torch.where(is_entity, _NO_SPAN, scores)
        loss = torch.nn.functional.softplus(torch.stack([side.logsumexp((2, 3)) for side in sides])).sum()
        return TokenClassifierOutput(loss=loss / len(scores), logits=scores)
