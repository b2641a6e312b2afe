"""Patches fairseq to compute gradient norms on the gradients' device."""


def patch_gradient_norm() -> None:
    """Compute all gradient norms in one call, on the device of the gradients.

    If a GPU is visible, fairseq computes each norm separately and moves it to the GPU, even under
    `--cpu`.
    """
    import torch
    from fairseq import utils

    def compute_total_norm(gradients: list[torch.Tensor]) -> torch.Tensor:
        return torch.stack(torch._foreach_norm(gradients, dtype=torch.float32)).norm()

    utils.multi_tensor_l2norm_available, utils.multi_tensor_total_norm = True, compute_total_norm
