"""The numerical packages share these: arrays on either device, seeds, moments and kernels."""
