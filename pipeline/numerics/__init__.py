"""What the numerical packages share: arrays on either device, seeds, moments and kernels."""
