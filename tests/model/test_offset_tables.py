import torch
from torch.nn.functional import one_hot

from ease.model.decoders.offset_tables import add_tables, sum_by_bin


def test_reading_and_filling_equal_products_with_one_hot_columns():
    torch.manual_seed(0)
    logits, by_query, by_key = torch.randn(2, 7, 70), torch.randn(2, 7, 12), torch.randn(2, 70, 12)
    bins = torch.randint(4, (3, 7, 70)) + torch.tensor([0, 4, 8])[:, None, None]
    attn_mask = torch.rand(7, 70) < 0.5
    chosen = one_hot(bins, 12).sum(0).float()  # [queries, keys, columns]

    read = torch.einsum("hqc,qkc->hqk", by_query, chosen)
    read += torch.einsum("hkc,qkc->hqk", by_key, chosen)
    expected = (logits + read).masked_fill(~attn_mask, -torch.inf)
    torch.testing.assert_close(add_tables(logits, by_query, by_key, bins, attn_mask), expected)
    probs = expected.softmax(2)
    filled = torch.einsum("hqk,qkc->hqc", probs, chosen)
    torch.testing.assert_close(sum_by_bin(probs, bins, 12), filled)
