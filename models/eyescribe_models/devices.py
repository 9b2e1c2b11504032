"""Whether this machine's GPUs can run the models, found out by running their kinds of kernel.

`torch.cuda.is_available()` is true of a GPU that this build of torch has no code for, and of a
machine that lacks the C compiler which Triton needs.
"""

import torch
from torch.nn import functional as F

from eyescribe_models.precision import capability_of, choose_precision


def gpu_problems() -> list[str]:
    """What keeps this machine's GPUs from running the models, each with its remedy."""
    if not torch.cuda.is_available():
        return ["It has GPUs that torch cannot use. Install their driver and torch's CUDA build."]
    problems = []
    for number in range(torch.cuda.device_count()):
        try:
            run_kernels(torch.device("cuda", number))
        except Exception as error:  # CUDA, cuDNN and Triton share no narrower type
            name, built_for = torch.cuda.get_device_name(number), torch.cuda.get_arch_list()
            problems.append(explain(error, name, built_for))
    return [problem for problem in dict.fromkeys(problems) if problem]


def run_kernels(device: torch.device) -> None:
    """A convolution, attention and both kinds of product, forwards and back, as training would."""
    precision = choose_precision("auto", capability_of(device))
    x = torch.ones(2, 8, 8, 8, device=device, requires_grad=True)
    with torch.autocast(device.type, precision, enabled=precision != torch.float32):
        maps = F.conv2d(x, x[:, :, :3, :3]).sum()
        attended = F.scaled_dot_product_attention(x, x, x).sum()
        # torch gives a batch of outer products to Triton, which compiles it on first use.
        products = (x[0, 0] @ x[0, 0]).sum() + torch.bmm(x[0, :, :, :1], x[0, :, :1]).sum()
    (maps + attended + products).backward()
    assert x.grad is not None
    if not x.grad.isfinite().all():  # reading it waits for the kernels, and so for their errors
        raise RuntimeError("its results are not numbers")


def explain(error: Exception, gpu: str, built_for: list[str]) -> str | None:
    """A GPU's error with its remedy. It is None for a full GPU, as Ray knows who holds it."""
    said = str(error).strip().partition("\n")[0][:200]
    if "out of memory" in said or "ALLOC_FAILED" in said or "busy" in said:
        return None
    if "no kernel image" in said or "ARCH_MISMATCH" in said or "unable to find an engine" in said:
        return (
            f"This torch has no code for its {gpu}, only for {', '.join(built_for)}. "
            "Install a build of torch that has."
        )
    if "compiler" in said or "gcc" in said:
        return f"Its {gpu} needs a C compiler for Triton. Install gcc and Python's headers."
    return f"Its {gpu} fails ({said}). Check its driver with nvidia-smi."
