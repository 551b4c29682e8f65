import pytest
import torch

from ease.training.optimiser import Muon, orthogonal_factors, schedule


def orthogonalise(matrix):
    return torch.mm(*orthogonal_factors([matrix])[0])


def test_muon_on_many_matrices_equals_the_plain_iteration_on_each():
    torch.manual_seed(0)
    shapes = (90, 24), (30, 30), (24, 50), (24, 24), (40, 30)
    matrices = [torch.nn.Parameter(torch.randn(shape)) for shape in shapes]
    plain = [(matrix.detach().double(), torch.zeros(matrix.shape)) for matrix in matrices]
    muon = Muon(matrices, lr=0.1, weight_decay=0.5)
    for _ in range(2):
        for scale, (matrix, (expected, momentum)) in enumerate(zip(matrices, plain, strict=True)):
            matrix.grad = 10**scale * torch.randn(matrix.shape)
            momentum.copy_(0.9 * momentum + 0.1 * matrix.grad)
            x = (0.1 * matrix.grad + 0.9 * momentum).double()
            x /= (x @ x.T).norm().sqrt()
            for _ in range(4):
                x = 3.4445 * x - 4.775 * x @ x.T @ x + 2.0315 * x @ x.T @ x @ x.T @ x
            expected.copy_(0.95 * expected - 0.1 * 0.2 * max(x.shape) ** 0.5 * x)
        muon.step()
    for matrix, (expected, _) in zip(matrices, plain, strict=True):
        torch.testing.assert_close(matrix.detach(), expected.float(), atol=1e-4, rtol=0)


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
