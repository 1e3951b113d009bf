"""Counter-based random numbers, and the elementary functions that transform their distribution.

LLVM's vector `log` and `cos` call the scalar functions lane by lane, so both are series here, accurate to float32.
"""

import math
from collections.abc import Sequence

from wilsonzoo.kernels.compiler.algebra import Complex
from wilsonzoo.kernels.compiler.tracing import FLOAT, INDEX, WORD, Value

_FLOAT_BITS_OF_ONE = 0x3F800000
_FLOAT_BITS_OF_SQRT_HALF = 0x3F3504F3


def compute_philox(counter: Sequence[Value], key: Sequence[Value]) -> list[Value]:
    """Return four random 32-bit words for a `counter` of four words and a `key` of two.

    The generator is Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
    """
    words = list(counter)
    key0, key1 = key
    for _ in range(10):
        a, b, c, d = words
        a_product = a.to(INDEX) * 0xD2511F53
        c_product = c.to(INDEX) * 0xCD9E8D57
        words = [
            (c_product >> 32).to(WORD) ^ b ^ key0,
            c_product.to(WORD),
            (a_product >> 32).to(WORD) ^ d ^ key1,
            a_product.to(WORD),
        ]
        key0 = key0 + 0x9E3779B9
        key1 = key1 + 0xBB67AE85
    return words


def to_uniform(word: Value) -> Value:
    """Map a random 32-bit `word` to a float that is uniform in (0, 1) and symmetric about ½."""
    return ((word >> 8) | 1).to(FLOAT) * 2.0**-24


def _evaluate_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Return Σ_k `coefficients`_k x^k by Horner's scheme."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def compute_log(x: Value) -> Value:
    """Return ln x for a positive normal float: x = 2^n m with m in [√½, √2), and ln m = 2 artanh((m − 1)/(m + 1))."""
    bits = x.view(WORD) + (_FLOAT_BITS_OF_ONE - _FLOAT_BITS_OF_SQRT_HALF)
    exponent = ((bits >> 23) - 127).to(FLOAT)
    mantissa = ((bits & 0x7FFFFF) + _FLOAT_BITS_OF_SQRT_HALF).view(FLOAT)
    s = (mantissa - 1) / (mantissa + 1)
    return exponent * math.log(2) + s * _evaluate_polynomial(s * s, [2 / (2 * k + 1) for k in range(5)])


def compute_phase(u: Value) -> Complex:
    """Return exp(2πi (u − ½)) for `u` in [0, 1], as the square of the series for half that angle."""
    half_angle = (u - 0.5) * math.pi
    cos_coefficients = [(-1) ** k / math.factorial(2 * k) for k in range(7)]
    sin_coefficients = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
    cosine = _evaluate_polynomial(half_angle * half_angle, cos_coefficients)
    sine = half_angle * _evaluate_polynomial(half_angle * half_angle, sin_coefficients)
    half_phase = Complex(cosine, sine)
    return half_phase * half_phase
