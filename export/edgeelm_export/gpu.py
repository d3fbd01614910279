import logging
from functools import cache

import torch

from edgeelm_runtime.errors import first_line


@cache
def gpu() -> torch.device | None:
    """A CUDA device, if there is one that this build of torch can run on."""
    if not torch.cuda.is_available():
        return None
    try:
        torch.ones(2, 2, device="cuda").matmul(torch.ones(2, device="cuda")).cpu()
    except RuntimeError as error:
        logging.getLogger("edgeelm").warning("Training on the CPU, since the GPU failed: %s", first_line(error))
        return None
    torch.backends.cudnn.allow_tf32 = False  # beta must fit what the exported graph computes
    return torch.device("cuda")
