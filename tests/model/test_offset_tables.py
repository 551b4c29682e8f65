import torch
from torch.nn.functional import one_hot

from ease.model.decoders.offset_tables import add_tables, sum_by_bin


def test_reading_and_filling_equal_products_with_one_hot_columns():
    torch.manual_seed(0)
    logits, by_query, by_key = (torch.randn(4, 2, *end) for end in [(7, 70), (7, 12), (70, 12)])
    bins = torch.randint(4, (3, 4, 7, 70)) + torch.tensor([0, 4, 8])[:, None, None, None]
    attn_mask = torch.rand(4, 7, 70) < 0.5
    chosen = one_hot(bins, 12).sum(0).float()  # [scenes, queries, keys, columns]

    read = torch.einsum("shqc,sqkc->shqk", by_query, chosen)
    read += torch.einsum("shkc,sqkc->shqk", by_key, chosen)
    expected = (logits + read).masked_fill(~attn_mask[:, None], -torch.inf)
    torch.testing.assert_close(add_tables(logits, by_query, by_key, bins, attn_mask), expected)
    probs = expected.softmax(3)
    filled = torch.einsum("shqk,sqkc->shqc", probs, chosen)
    torch.testing.assert_close(sum_by_bin(probs, bins, 12), filled)
