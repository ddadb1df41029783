"""The models and weight sets that `freeze.py` stores. Together they use every stored format."""

import ml_dtypes
import numpy as np

from support.models import parse_model

# A named and an unnamed free dimension, an input that is left out, and a float attribute.
AFFINE = """
affine (float[rows, 2] x) => (float[?, 2] y) {
    summed = Gemm<transB = 1>(x, weight, bias)
    limited = Clip(summed, , most)
    y = LeakyRelu<alpha = 0.5>(limited)
}
"""
# Branches, attributes that are a string, a list, a tensor and infinite, and 16-bit constants.
BRANCH = """
branch (float[n] x, bool flag) => (float[m] y, int64[n] sevens) {
    y = If(flag) <
        then_branch = padded () => (float[m] wider) { wider = Pad<mode = "reflect">(x, pads) },
        else_branch = scaled () => (float[m] joined) {
            factor = Cast<to = 1>(half)
            product = Mul(x, factor)
            last = Constant<value_floats = [2.5, -inf]>()
            joined = Concat<axis = 0>(product, last)
        }
    >
    shape = Shape(x)
    sevens = ConstantOfShape<value = int64[1] {7}>(shape)
}
"""


def affine(bias):
    weight, most = np.float32([[1, 2], [3, 4]]), np.float32(20)
    return parse_model(AFFINE, weight=weight, bias=np.float32(bias), most=most)


def store(client, admin):
    """`admin` is the owner `alice`."""
    table = np.float32([[1, 2], [3, 4]])
    client.weights.push("tiny", {"table": table, "layer/ids": np.int64([1, 0])})
    admin.weights.push("tiny", {"table": -table})
    admin.weights.push("halves", {"table": table.astype(ml_dtypes.bfloat16)}, shared=True)
    client.models.push("affine", affine([0, -10]), precision="high", max_batch=4)
    client.models.push("branch", parse_model(BRANCH, pads=np.int64([1, 1]), half=np.float16(0.5)))
    admin.models.push("common", affine([1, 1]), shared=True)
