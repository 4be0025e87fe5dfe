"""Matrix products whose rounding does not depend on the number of BLAS threads."""

import numpy as np

from qexec.support.arrays import Floats, row_blocks

# BLAS shares a larger product among threads, and then adds its terms in another order.
_MOST_TERMS, _SIDE, _LONGEST = 1 << 18, 64, 4096


def product(left: Floats, right: Floats) -> Floats:
    """`left @ right`, in tiles that one thread takes. Any leading axes are the same in both."""
    (height, depth), width = left.shape[-2:], right.shape[-1]
    tall = min(height, _SIDE)
    deep = min(depth, _LONGEST, _MOST_TERMS // (tall * min(width, _SIDE) or 1))
    wide = min(_LONGEST, _MOST_TERMS // (tall * deep))
    if height <= tall and depth <= deep and width <= wide:
        return left @ right
    result = np.empty((*left.shape[:-1], width), np.result_type(left, right))
    first, *rest = row_blocks(depth, deep)
    for rows in row_blocks(height, tall):
        for columns in row_blocks(width, wide):
            tile = result[..., rows, columns]
            np.matmul(left[..., rows, first], right[..., first, columns], out=tile)
            for terms in rest:
                tile += left[..., rows, terms] @ right[..., terms, columns]
    return result
