"""Elementwise trigonometric and hyperbolic functions."""

import numpy as np

from teletensor.spec.dtypes import FLOATS

from .elementwise_entries import real_function, real_of_two, within_one
from .values import among

SAMPLES = {
    "sin": real_function(np.sin),
    "cos": real_function(np.cos),
    "tan": real_function(np.tan, gradient_values=within_one),
    "asin": real_function(np.arcsin, gradient_values=within_one),
    "acos": real_function(np.arccos, gradient_values=within_one),
    "atan": real_function(np.arctan),
    "atan2": real_of_two(np.arctan2),
    "hypot": real_of_two(np.hypot, FLOATS),
    "sinc": real_function(np.sinc),
    "deg2rad": real_function(np.deg2rad),
    "rad2deg": real_function(np.rad2deg),
    "sinh": real_function(np.sinh),
    "cosh": real_function(np.cosh),
    "tanh": real_function(np.tanh),
    "asinh": real_function(np.arcsinh),
    "acosh": real_function(np.arccosh, gradient_values=among(1.25, 2, 3.5, 10)),
    "atanh": real_function(np.arctanh, gradient_values=within_one),
}
