"""Kernel values on an NVIDIA GPU. Only `availability` may be imported without PyTorch and Triton."""
