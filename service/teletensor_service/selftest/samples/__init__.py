"""One entry for each op, from which the self-test and the test suite check it.

An entry says how to draw the op's arguments, and computes its result in plain NumPy. The entries
use none of the kernels' code, and none of the declarations'. `entry.Samples` explains the fields.
"""

from . import (
    activations,
    assemble,
    attention,
    bits,
    clamp,
    comparisons,
    conv,
    copy,
    elementwise,
    indexing,
    losses,
    masks,
    matmul,
    normalize,
    norms,
    order,
    powers,
    products,
    random,
    rearrange,
    reduce,
    rounding,
    scatter,
    sequences,
    trigonometry,
)
from .entry import Samples

SAMPLES: dict[str, Samples] = {
    **assemble.SAMPLES,
    **attention.SAMPLES,
    **clamp.SAMPLES,
    **conv.SAMPLES,
    **copy.SAMPLES,
    **elementwise.SAMPLES,
    **activations.SAMPLES,
    **bits.SAMPLES,
    **comparisons.SAMPLES,
    **powers.SAMPLES,
    **rounding.SAMPLES,
    **trigonometry.SAMPLES,
    **indexing.SAMPLES,
    **masks.SAMPLES,
    **matmul.SAMPLES,
    **normalize.SAMPLES,
    **losses.SAMPLES,
    **norms.SAMPLES,
    **products.SAMPLES,
    **rearrange.SAMPLES,
    **order.SAMPLES,
    **random.SAMPLES,
    **reduce.SAMPLES,
    **scatter.SAMPLES,
    **sequences.SAMPLES,
}
