"""The part of CuPy that may be used, with its keywords. test_libraries.py checks that it exists."""

FUNCTIONS = {
    **dict.fromkeys(
        """arcsinh ascontiguousarray clip diag einsum exp expm1 eye flatnonzero full interp
        isfinite isin isnan log log1p maximum minimum ones outer searchsorted sin sqrt triu where
        zeros linalg.cholesky linalg.eigh linalg.eigvalsh linalg.inv linalg.pinv""".split(),  # noqa: SIM905
        (),
    ),
    "arange": ("dtype",),
    "bincount": ("minlength",),
    "unique": ("return_counts", "return_inverse"),
    "concatenate": ("axis",),
    "roll": ("axis",),
    "sort": ("axis",),
    "stack": ("axis",),
    "linalg.qr": ("mode",),
    "linalg.svd": ("full_matrices",),
}
METHODS = {
    **dict.fromkeys(["all", "argsort", "clip", "copy", "diagonal", "reshape", "trace", "view"], ()),
    **dict.fromkeys(["any", "argmax", "min", "take"], ("axis",)),
    "max": ("axis", "keepdims"),
    **dict.fromkeys(["mean", "sum"], ("axis", "dtype", "keepdims")),
    "astype": ("copy",),
    "ravel": (),
}
