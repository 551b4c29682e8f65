import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from ease.geometry.voxels import group_cells
from ease.sparse.backend import load_backend
from ease.sparse.convolution import SparseConv, convolve
from ease.sparse.pyramid import build_pyramid, kernel_offsets

SIDE = 12
BACKENDS = ["torch", "numba"]


def random_pyramid(seed, backend, points=(500, 150), depth=2, side=SIDE):
    rng = np.random.default_rng(seed)
    scenes = [group_cells(rng.integers(0, side, (count, 3))).coords for count in points]
    scene = np.repeat(np.arange(len(scenes), dtype=np.int32), list(map(len, scenes)))
    coords = torch.from_numpy(np.concatenate(scenes))
    return build_pyramid(coords, torch.from_numpy(scene), depth, load_backend(backend))


def sites(level):
    x, y, z = level.coords.long().T
    return level.scene.long(), z, y, x


def dense_convolution(rows, weight, source, target, kind, size):
    side = SIDE // 2 if kind == "up" else SIDE
    grid = rows.new_zeros(2, side, side, side, rows.shape[1]).index_put(sites(source), rows)
    grid, kernel = grid.permute(0, 4, 1, 2, 3), weight.unflatten(0, (size, size, size))
    if kind == "up":
        out = functional.conv_transpose3d(grid, kernel.permute(3, 4, 0, 1, 2), stride=2)
    else:
        stride, padding = (2, 0) if kind == "down" else (1, size // 2)
        out = functional.conv3d(grid, kernel.permute(4, 3, 0, 1, 2), None, stride, padding)
    return out.permute(0, 2, 3, 4, 1)[sites(target)]


def check_against_dense(backend, kind, size, inputs, outputs, seed=0, points=(500, 150)):
    fine, coarse = random_pyramid(seed, backend, points)
    source, target, kernel_map = {
        "same": lambda: (fine, fine, fine.neighbours(size)),
        "down": lambda: (fine, coarse, fine.down),
        "up": lambda: (coarse, fine, fine.up),
    }[kind]()
    torch.manual_seed(seed)
    rows = torch.randn(len(source), inputs, requires_grad=True)
    weight = torch.randn(size**3, inputs, outputs, requires_grad=True)
    upstream = torch.randn(len(target), outputs)
    ours = convolve(rows, weight, kernel_map)
    truth = dense_convolution(rows.double(), weight.double(), source, target, kind, size).float()
    torch.testing.assert_close(
        (ours, *torch.autograd.grad(ours, (rows, weight), upstream)),
        (truth, *torch.autograd.grad(truth, (rows, weight), upstream)),
        atol=5e-4,
        rtol=1e-4,
    )


KINDS = [("same", 1), ("same", 3), ("same", 5), ("down", 2), ("up", 2)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("kind", "size"), KINDS)
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 64), (24, 7)])
def test_values_and_gradients_equal_dense_convolution(backend, kind, size, inputs, outputs):
    check_against_dense(backend, kind, size, inputs, outputs)


@given(
    st.sampled_from([("same", 3), ("down", 2), ("up", 2)]),
    st.integers(1, 40),
    st.integers(1, 100),
    st.integers(0, 1000),
    st.tuples(st.integers(1, 400), st.integers(0, 50)),
)
def test_any_widths_and_voxel_counts(kind, inputs, outputs, seed, points):
    check_against_dense("numba", *kind, inputs, outputs, seed, points)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 64), (33, 7), (48, 48)])
def test_bfloat16_differs_only_by_rounding_the_result(backend, inputs, outputs):
    level = random_pyramid(5, backend)[0]
    torch.manual_seed(0)
    rows = torch.randn(len(level), inputs).bfloat16().requires_grad_()
    weight = torch.randn(27, inputs, outputs).bfloat16().float().requires_grad_()
    upstream = torch.randn(len(level), outputs).bfloat16()
    ours = convolve(rows, weight, level.neighbours())
    truth = dense_convolution(rows.float(), weight, level, level, "same", 3)
    assert ours.dtype == torch.bfloat16
    for found, expected in zip(
        (ours, *torch.autograd.grad(ours, (rows, weight), upstream)),
        (truth, *torch.autograd.grad(truth, (rows, weight), upstream.float())),
        strict=True,
    ):
        assert (found.float() - expected.float()).norm() < 0.004 * expected.float().norm()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("size", [3, 5])
def test_neighbours_equal_a_dictionary_lookup_at_every_level(backend, size):
    for level in random_pyramid(1, backend, depth=4, side=20):
        places = list(zip(level.scene.tolist(), *level.coords.T.tolist(), strict=True))
        row_of = {place: row for row, place in enumerate(places)}
        assert len(row_of) == len(level)
        expected = [
            [row_of.get((scene, x + dx, y + dy, z + dz), -1) for scene, x, y, z in places]
            for dx, dy, dz in kernel_offsets(size).tolist()
        ]
        assert level.neighbours(size).forward.rows.tolist() == expected


@pytest.mark.parametrize("backend", BACKENDS)
def test_fused_inference_equals_the_separate_steps(backend):
    level = random_pyramid(2, backend)[0]
    conv, norm = SparseConv(10, 20), torch.nn.BatchNorm1d(20)
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        values.data.uniform_(0.5, 1.5)
    arguments = (torch.randn(len(level), 10), level.neighbours(), norm.eval())
    residual = torch.randn(len(level), 20)
    separate = conv.eval()(*arguments, residual, relu=True)
    with torch.no_grad():
        torch.testing.assert_close(conv(*arguments, residual, relu=True), separate)


@pytest.mark.parametrize("backend", [*BACKENDS, "spconv", "triton"])
@pytest.mark.parametrize("training", [False, True])
def test_a_wrong_shape_is_an_error(backend, training):
    pytest.importorskip(backend)
    fine, coarse = random_pyramid(0, backend)
    conv, voxels = SparseConv(32, 16).train(training), len(fine)
    right = {"features": torch.ones(voxels, 32), "kernel_map": fine.neighbours()}
    for wrong in (
        {"features": torch.ones(voxels, 48)},
        {"features": torch.ones(voxels, 24)},
        {"features": torch.ones(len(coarse), 32)},
        {"kernel_map": fine.neighbours(5)},
    ):
        with torch.set_grad_enabled(training), pytest.raises(RuntimeError, match="of shape"):
            conv(**right | wrong)
    if not training:  # otherwise torch applies these itself
        for wrong in {"residual": torch.ones(voxels, 8)}, {"norm": torch.nn.BatchNorm1d(8)}:
            with torch.no_grad(), pytest.raises(RuntimeError, match="of shape"):
                conv(**right | wrong)


def test_values_equal_spconv():
    spconv = pytest.importorskip("spconv.pytorch")
    from spconv.core import ConvAlgo

    level = random_pyramid(3, "numba")[0]
    rows = torch.randn(len(level), 16)
    peer = spconv.SubMConv3d(16, 32, 3, bias=False, algo=ConvAlgo.Native).eval()
    indices = torch.cat([level.scene[:, None], level.coords], 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # spconv's CPU path is only right on one thread
    with torch.no_grad():
        theirs = peer(spconv.SparseConvTensor(rows, indices, [SIDE] * 3, 2)).features
        torch.set_num_threads(threads)
        weight = peer.weight.permute(3, 2, 1, 4, 0).flatten(0, 2)
        torch.testing.assert_close(convolve(rows, weight, level.neighbours()), theirs)


def run_python(code, **environment):
    command = [sys.executable, "-c", f"from tests.sparse.test_convolution import *\n{code}"]
    subprocess.run(command, env=os.environ | environment, check=True)


def check_every_thread_count():
    results = []
    for threads in (1, 2, 3, 3):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        level = random_pyramid(4, "numba", points=(60_000,), side=60)[0]
        rows = torch.randn(len(level), 8, requires_grad=True)
        weight = torch.randn(27, 8, 16, requires_grad=True)
        out = convolve(rows, weight, level.neighbours())
        results.append((out, *torch.autograd.grad(out, (rows, weight), out.detach())))
        assert torch.get_num_threads() == threads
    for result in results[1:]:
        assert all(map(torch.equal, result, results[0]))


def test_results_are_identical_on_any_thread_count():
    run_python("check_every_thread_count()", NUMBA_NUM_THREADS="3")


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() != "AVX512", reason="AVX2 is native")
def test_the_avx2_register_block():
    run_python(
        "from ease.sparse.register_block import LANES\n"
        "assert LANES == 8\n"
        "check_against_dense('numba', 'same', 3, 13, 70)",
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx,+avx2,+fma",
    )
