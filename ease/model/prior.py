"""EASE's semantic prior: each query is fused with the CLIP text of the class it seems to be."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ease.model.layers import classifier, init_zeros, mlp
from ease.model.ragged import Ragged


class SemanticPrior(nn.Module):
    text: Tensor

    def __init__(self, width: int, text: Tensor, fusion: str) -> None:
        """`text` is [classes + 1, any width], with "no instance" last."""
        super().__init__()
        self.fusion = fusion
        # CLIP's vectors share most of their length, which drives every hidden unit to zero at a
        # high learning rate. Only the paper's forms read them as they come.
        centred = text - text[-1] if fusion == "residual" else text
        self.register_buffer("text", centred, persistent=False)
        if fusion == "off":
            return
        self.classifier = classifier(width, len(text))
        self.describe = mlp(text.shape[1], width, width)
        self.fuse = mlp(2 * width, width, width)
        if fusion == "residual":
            init_zeros(self.fuse)

    def forward(self, queries: Tensor, query_rows: Ragged) -> tuple[Tensor, Tensor | None]:
        """New [scenes, queries, width], and the logits that chose their texts, if those learn."""
        if self.fusion == "off":
            return queries, None
        logits = self.classifier(queries)  # [scenes, queries, classes + 1]
        if self.fusion == "released":
            # Query i gets the class of the scene's i-th largest logit, whichever query that is.
            real_logits = query_rows.mask(logits.mT, -torch.inf).mT.flatten(1)
            classes = real_logits.topk(query_rows.longest).indices % len(self.text)
        else:
            classes = logits.argmax(2)  # [scenes, queries]
        class_embed = self.describe(self.text).float()  # [classes + 1, width]
        text_embed = functional.embedding(classes, class_embed)  # [scenes, queries, width]
        fused = self.fuse(torch.cat([queries, text_embed], 2))  # [scenes, queries, width]
        if self.fusion == "residual":
            fused = queries + fused
        elif self.fusion == "sigmoid":
            fused = fused.sigmoid()
        return fused, None if self.fusion == "released" else logits
