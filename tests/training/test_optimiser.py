import pytest
import torch

from ease.training.optimiser import orthogonalise, schedule


@pytest.mark.parametrize("shape", [(400, 32), (32, 100), (48, 48)])
def test_orthogonalising_keeps_the_directions_and_levels_the_singular_values(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(0, -1, min(shape)) @ right
    in_basis = left.T @ orthogonalise(1e-3 * matrix) @ right.T
    assert in_basis.diag().min() > 0.6
    assert in_basis.diag().max() < 1.25
    assert (in_basis - in_basis.diag().diag()).abs().max() < 0.01


def test_a_fading_gradient_never_gives_a_large_step():
    torch.manual_seed(0)
    low_rank = torch.randn(200, 2) @ torch.randn(2, 30)
    for exponent in range(0, 50):
        assert orthogonalise(low_rank * 10.0**-exponent).abs().max() < 1
    assert not orthogonalise(torch.zeros(40, 30)).any()


def test_one_cycle_equals_torch():
    optimiser = torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    theirs = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1.0, total_steps=2000)
    for step in range(1999):
        group = optimiser.param_groups[0]
        expected = pytest.approx((group["lr"], group["betas"][0]), abs=3e-3)
        assert schedule("one-cycle", step / 2000, step) == expected
        optimiser.step()
        theirs.step()
