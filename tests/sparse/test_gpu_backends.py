"""The CUDA backends, as far as a CPU can check them. benchmarks/gpu.py does the rest on a GPU."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
import torch

from ease.core.errors import EaseError
from ease.sparse import backend as backends
from ease.sparse.backend import Epilogue, backend_for, default_backend, load_backend
from ease.sparse.masks import sort_rows
from tests.sparse.test_convolution import KINDS, check_against_dense, random_pyramid

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
needs_spconv = pytest.mark.skipif(find_spec("spconv") is None, reason="spconv is not installed")
needs_triton = pytest.mark.skipif(find_spec("triton") is None, reason="Triton is not installed")


@pytest.fixture(autouse=True)
def fresh_choice_on_one_thread(monkeypatch):
    monkeypatch.delenv("EASE_BACKEND", raising=False)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
    backend_for.cache_clear()
    backends._cuda_default.cache_clear()


def check_epilogue_and_precision(name):
    table = random_pyramid(2, "torch", points=(90,), side=6)[0].neighbours().forward.rows
    reference, backend = load_backend("torch"), load_backend(name)
    plans = reference.plan(table), backend.plan(table)
    torch.manual_seed(0)
    shapes = (table.shape[1], 10), (table.shape[1], 21), (27, 10, 21), (2, 21)
    rows, residual, weight, affine = (torch.randn(shape).bfloat16().float() for shape in shapes)
    truth = (
        reference.convolve(rows, weight, plans[0], Epilogue(*affine, residual, True)),
        reference.weight_gradient(rows, residual, plans[0]),
    )
    for dtype, tolerance in (torch.float32, 1e-6), (torch.bfloat16, 5e-3):
        epilogue = Epilogue(*affine, residual.to(dtype), True)
        out = backend.convolve(rows.to(dtype), weight, plans[1], epilogue)
        gradient = backend.weight_gradient(rows.to(dtype), residual.to(dtype), plans[1])
        assert out.dtype == dtype
        for found, expected in zip((out, gradient), truth, strict=True):
            assert (found.float() - expected).norm() < tolerance * expected.norm()


def test_sorting_lets_tiles_skip_offsets():
    table = random_pyramid(0, "torch", points=(3000,), side=30)[0].up.forward.rows
    rows = sort_rows(table)
    assert torch.equal(rows.tiles.flatten(1)[:, : table.shape[1]], table[:, rows.order])
    # Each row reads one of eight offsets, so only the seven tiles at a change read two.
    assert rows.used.sum() <= rows.used.shape[1] + 7


@needs_spconv
@pytest.mark.parametrize(("kind", "size"), KINDS)
def test_spconv_on_a_cpu_equals_dense_convolution(kind, size):
    check_against_dense("spconv", kind, size, 24, 7)


@needs_spconv
def test_spconv_takes_an_epilogue_and_bfloat16_under_autocast():
    check_epilogue_and_precision("spconv")
    backend, kernel_map = load_backend("spconv"), random_pyramid(0, "spconv")[0].neighbours()
    arguments = torch.randn(kernel_map.forward.rows.shape[1], 4), torch.randn(27, 4, 4)
    plain = backend.convolve(*arguments, kernel_map.forward.plan, Epilogue())
    with torch.autocast("cpu"):
        assert torch.equal(backend.convolve(*arguments, kernel_map.forward.plan, Epilogue()), plain)


@needs_spconv
def test_spconv_is_spared_matrices_past_its_int32_limit():
    plan = load_backend("spconv").plan(torch.empty(27, 1000, device="meta"))
    assert plan.suits(torch.empty(2**23 - 1, 64, device="meta"), 32)
    assert not plan.suits(torch.empty(2**23, 64, device="meta"), 32)


class KernelStandIn:
    """spconv's tuner, with its CUDA kernels replaced by numpy that reads the arguments likewise."""

    def __init__(self, tuner):
        self.tuner = tuner

    def __getattr__(self, name):
        return getattr(self.tuner, name)

    def tune_and_cache(self, kind, *arguments, mask_width, use_tf32, **_):
        usable = self.get_all_available(*arguments, kind, mask_width, True, False, use_tf32)
        assert not usable[0].dynamic_mask
        return SimpleNamespace(algo_desp=usable[0], splitk=4), 0.0

    def run_with_tuned_result(self, _, kind, *operands, mask, mask_argsort, indices, **options):
        features, filters, out, masks, order, table = (
            view.numpy_view() for view in (*operands, mask, mask_argsort, indices)
        )
        if kind:
            masks = masks.repeat(options["mask_width"])[: len(order)]
        for offset, sources in enumerate(table):
            rows = order[(masks >> offset & 1 == 1) & (sources[order] >= 0)]
            if kind:
                filters[:, offset] = out[rows].T @ features[sources[rows]]
            else:
                out[rows] += features[sources[rows]] @ filters[:, offset].T


@needs_spconv
@pytest.mark.parametrize(("kind", "size"), KINDS[1:])
def test_the_arguments_for_implicit_gemm_describe_the_convolution(monkeypatch, kind, size):
    backend = load_backend("spconv")
    tuner = KernelStandIn(backend._tuner(False))
    monkeypatch.setattr(backend, "_tuner", lambda tf32: tuner)
    monkeypatch.setattr(backend.cppcore, "get_arch", lambda: (9, 0))
    monkeypatch.setattr(backend.cppcore, "get_current_stream", lambda: 0)
    monkeypatch.setattr(backend, "_native_forward", backend.implicit_forward)
    monkeypatch.setattr(backend, "weight_gradient", backend.implicit_weight_gradient)
    check_against_dense("spconv", kind, size, 5, 12)


def in_new_process(call, **environment):
    """Triton chooses between its compiler and its interpreter when it is imported."""
    code = f"from tests.sparse.test_gpu_backends import *\n{call}"
    subprocess.run([sys.executable, "-c", code], env=os.environ | environment, check=True)


def check_triton_values():
    for kind, size, inputs, outputs, points in [
        ("same", 1, 70, 130, (100, 1)),  # several blocks of channels, each ending ragged
        ("same", 3, 3, 33, (70, 20)),
        ("same", 5, 2, 2, (3, 0)),
        ("down", 2, 33, 7, (120, 20)),
        ("up", 2, 16, 32, (120, 20)),
    ]:
        check_against_dense("triton", kind, size, inputs, outputs, points=points)
    load_backend("triton")._GRADIENT_PROGRAMS = 2  # each split now sums several tiles
    check_against_dense("triton", "same", 1, 4, 4, points=(300, 0))
    check_epilogue_and_precision("triton")
    backends._TRIAL_OFFSETS = 2  # the interpreter is slow
    backend_for("triton", CPU)


@needs_triton
def test_triton_kernels_equal_dense_convolution_in_the_interpreter():
    in_new_process("check_triton_values()", TRITON_INTERPRET="1")


def compile_triton(capability, dtype, inputs, outputs, fused):
    """The kernels that the backend would launch on such a GPU, compiled and not run."""
    from triton.backends.compiler import GPUTarget
    from triton.runtime import JITFunction, driver

    target = GPUTarget("cuda", capability, 32)
    driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target,
            get_current_device=lambda: capability,
            get_current_stream=lambda device: 0,
        )
    )
    compiled = []
    JITFunction.__getitem__ = lambda kernel, grid: (
        lambda *arguments, **options: compiled.append(
            kernel.warmup(*arguments, grid=grid, **options)
        )
    )
    backend = load_backend("triton")
    plan = backend.plan(torch.zeros(27, 100, dtype=torch.int32))
    rows, out = torch.ones(100, inputs, dtype=dtype), torch.ones(100, outputs, dtype=dtype)
    epilogue = Epilogue(*torch.ones(2, outputs), out, True) if fused else Epilogue()
    backend.convolve(rows, torch.ones(27, inputs, outputs), plan, epilogue)
    backend.weight_gradient(rows, out, plan)
    return compiled


def check_triton_compiles():
    for capability, instruction in (80, "mma.sync"), (90, "wgmma"):
        for case in (torch.bfloat16, 96, 128, True), (torch.float32, 1, 33, False):
            forward, gradient = compile_triton(capability, *case)
            assert instruction in forward.asm["ptx"] and "mma" in gradient.asm["ptx"]
            for kernel in forward, gradient:
                assert kernel.asm["cubin"]
                assert kernel.metadata.shared <= 99 * 1024  # all that a consumer card has


@needs_triton
def test_triton_kernels_compile_for_ampere_and_hopper(tmp_path):
    in_new_process("check_triton_compiles()", TRITON_CACHE_DIR=str(tmp_path))


@pytest.mark.parametrize(
    ("name", "device", "message"),
    [
        ("numba", "cuda", "numba backend does not run on cuda"),
        ("triton", "cpu", "triton backend does not run on cpu"),
        ("spconv", "mps", "spconv backend does not run on mps"),
        ("cudnn", "cpu", "Unknown backend 'cudnn'"),
    ],
)
def test_a_backend_that_cannot_serve_says_so(monkeypatch, name, device, message):
    monkeypatch.setenv("EASE_BACKEND", name)
    with pytest.raises(EaseError, match=message):
        default_backend(torch.device(device))


@needs_spconv
def test_spconv_refuses_several_cpu_threads():
    assert backend_for("spconv", CPU) is load_backend("spconv")
    torch.set_num_threads(2)
    with pytest.raises(EaseError, match="more than one thread"):
        check_against_dense("spconv", "same", 3, 4, 4)


FAULTS = {
    "values": ("convolve", lambda features, weight, plan, epilogue: epilogue.relu),
    "input gradient": ("convolve", lambda features, weight, *_: not weight.is_contiguous()),
    "weight gradient": ("weight_gradient", lambda *_: True),
    "bfloat16": ("convolve", lambda features, *_: features.dtype == torch.bfloat16),
    "wide layers": ("convolve", lambda features, weight, *_: weight.shape[2] > 128),
}


@needs_spconv
@pytest.mark.parametrize("fault", FAULTS)
def test_a_backend_with_wrong_results_is_refused(monkeypatch, fault):
    backend, (name, is_wrong) = load_backend("spconv"), FAULTS[fault]
    right = getattr(backend, name)
    monkeypatch.setattr(backend, name, lambda *given: right(*given) * (1 + is_wrong(*given) / 20))
    with pytest.raises(EaseError, match=r"does not work on cpu \(its results are wrong\)"):
        backend_for("spconv", CPU)


@needs_spconv
def test_spconv_keeps_no_tuning_from_its_trial():
    tuner = load_backend("spconv")._tuner(False)
    assert backend_for("spconv", CPU)._tuner(False) is not tuner


def break_backends(monkeypatch, *names):
    def try_out(backend, device):
        if backend in map(load_backend, names):
            raise RuntimeError("no kernel image; sorry\nmore lines")

    monkeypatch.setattr(backends, "_try_out", try_out)


@needs_spconv
@needs_triton
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("broken", "chosen"), [((), "triton"), (("triton",), "spconv")])
def test_the_cuda_default_is_the_first_that_works(monkeypatch, broken, chosen):
    break_backends(monkeypatch, *broken)
    assert default_backend(CUDA) is load_backend(chosen)


@needs_spconv
@needs_triton
def test_the_cuda_default_falls_back_with_both_causes(monkeypatch):
    break_backends(monkeypatch, "triton", "spconv")
    causes = r"slow torch backend.*triton.*\(no kernel image; sorry\).*spconv.*\(no kernel image"
    with pytest.warns(UserWarning, match=causes):
        assert default_backend(CUDA) is load_backend("torch")


def test_an_install_with_neither_backend_is_told_so(monkeypatch):
    load_backend.cache_clear()
    monkeypatch.setattr(backends, "find_spec", lambda name: None)
    with pytest.warns(UserWarning, match="triton is not installed. spconv is not installed."):
        assert default_backend(CUDA) is load_backend("torch")
