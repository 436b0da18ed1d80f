"""The functions that the others are built from.

To `jit` an array is memory, and to a graph it is a value, so these are where the two differ. Their handlers are in
`polyc.frontend.python.library`, and their graph operators in `polyc.frontend.trace.primitives`.
"""

from polyc.frontend.numpy.table import IS_EXTERNAL, NOT_HANDED_OVER, SIZE_FROM_DATA, WRITES_IN_PLACE, Group, primitives

primitives(Group.ELEMENTWISE, "where clip real imag")
primitives(Group.CREATION, "empty zeros ones full empty_like zeros_like ones_like full_like ndarray")
primitives(Group.CREATION, "array asarray asanyarray ascontiguousarray copy astype")
primitives(Group.CREATION, "arange linspace indices mgrid ogrid")
primitives(Group.VIEWS, "reshape ravel transpose permute_dims broadcast_to")
primitives(Group.VIEWS, "frombuffer lib.stride_tricks.as_strided", untraceable=NOT_HANDED_OVER)
primitives(Group.COPIES, "concatenate concat pad take diag")
primitives(Group.IN_PLACE, "copyto fill_diagonal", untraceable=WRITES_IN_PLACE)
primitives(Group.REDUCTIONS, "sum prod max min amax amin any all mean var count_nonzero cumsum cumprod")
primitives(Group.SORTING, "argmax argmin sort argsort")
primitives(Group.SORTING, "nonzero flatnonzero", untraceable=SIZE_FROM_DATA)
primitives(Group.PRODUCTS, "einsum")
primitives(Group.TYPES, "shape ndim size dtype result_type promote_types issubdtype finfo iinfo iscomplexobj isscalar")
primitives(Group.TYPES, "can_cast")

# These are calls of NumPy's own routines, whose handlers are in `polyc.frontend.python.external`.
primitives(Group.SORTING, "partition argpartition", untraceable=IS_EXTERNAL)
for _name in "cond eig eigh eigvals eigvalsh lstsq matrix_rank pinv qr svd svdvals".split():
    primitives(Group.LINEAR_ALGEBRA, f"linalg.{_name}", untraceable=IS_EXTERNAL)
primitives(Group.LINEAR_ALGEBRA, "roots", untraceable=IS_EXTERNAL)
for _name in "fft fft2 fftn ifft ifft2 ifftn rfft rfft2 rfftn irfft irfft2 irfftn hfft ihfft".split():
    primitives(Group.FOURIER, f"fft.{_name}", untraceable=IS_EXTERNAL)
