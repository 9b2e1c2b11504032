import pytest
import torch

from eyescribe_models import devices

V100 = "CUDA error: no kernel image is available for execution on the device\nCUDA kernel errors…"
NO_GCC = "Failed to find C compiler. Please specify via CC environment variable."


@pytest.fixture
def failing_with(monkeypatch):
    """The problems of a machine whose two GPUs fail like this."""

    def problems(message):
        def fail(device):
            raise RuntimeError(message)

        monkeypatch.setattr(devices, "run_kernels", fail)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "V100")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80"])
        return devices.gpu_problems()

    return problems


def test_the_check_runs_the_kernels_that_can_be_missing():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        devices.run_kernels(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    ran = {event.key.removeprefix("aten::") for event in profile.key_averages()}
    assert ran >= {"convolution_backward", "scaled_dot_product_attention", "mm", "bmm"}


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        (V100, "no code for its V100, only for sm_75, sm_80"),
        (NO_GCC, "Install gcc"),
        ("ECC", "ECC"),
    ],
)
def test_a_gpu_that_is_there_but_cannot_compute_gets_its_remedy(failing_with, message, remedy):
    [problem] = failing_with(message)
    assert remedy in problem


def test_a_gpu_that_another_run_has_filled_is_no_problem(failing_with):
    assert failing_with("CUDA error: out of memory") == []
