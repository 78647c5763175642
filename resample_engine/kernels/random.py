"""Random numbers from a counter.

A stream is named by (key, replicate, place), and its i-th word is a function of that name and i
alone, so any task can make any part of any replicate. The mixer is SplitMix64's (Steele, Lea and
Flood, 2014). A stream has 128 bits: a start in the counter's sequence, and a salt that keeps two
replicates apart even where their counters meet.

Words become floats, and floats become integers, through their bits. Only AVX-512 has SIMD
instructions for those conversions, and without them a loop takes one number at a time.
"""

import math

import numpy as np

from ..compiling import helper

Stream = tuple[np.uint64, np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)

_FRACTION = np.uint64(2**52 - 1)
_ONE = np.float64(1).view(np.uint64)


@helper
def _from_one_to_two(fraction: np.uint64) -> float:
    """The float 1 + fraction / 2**52."""
    return float(np.uint64(fraction | _ONE).view(np.float64))


@helper
def whole_part(x: float) -> np.uint64:
    """The integer part of a float from 0 to 2**52."""
    return np.uint64(np.float64(np.floor(x) + 2.0**52).view(np.uint64) & _FRACTION)


@helper
def mix(z: np.uint64) -> np.uint64:
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@helper
def open_stream(key: int, replicate: int, place: int) -> Stream:
    salt = mix(mix(np.uint64(replicate) * GOLDEN + GOLDEN) ^ np.uint64(key))
    return mix(salt + np.uint64(place + 1) * GOLDEN), salt


@helper
def word(stream: Stream, i: int) -> np.uint64:
    return mix((stream[0] + np.uint64(i) * GOLDEN) ^ stream[1])


@helper
def fill_words(stream: Stream, words: np.ndarray, count: int) -> None:
    for i in range(count):
        words[i] = word(stream, i)


@helper
def uniform(stream: Stream, i: int) -> float:
    """Strictly between 0 and 1."""
    return _from_one_to_two(word(stream, i) >> np.uint64(12)) - (1 - 2.0**-53)


@helper
def below(stream: Stream, i: int, size: float) -> np.uint64:
    """An index below `size`, biased by at most size / 2**52."""
    return whole_part(uniform(stream, i) * size)


@helper
def short_index(bits: np.uint32, size: int | np.uint32) -> np.uint64:
    """An index below `size` from half a word. For a block's rows the bias is under 1e-6."""
    return (np.uint64(bits) * np.uint64(size)) >> np.uint64(32)


@helper
def exponential(stream: Stream, i: int) -> float:
    """Minus the log of a uniform, by a series that compiles to SIMD where `math.log` does not."""
    bits = np.float64(uniform(stream, i)).view(np.uint64)
    mantissa = _from_one_to_two(bits & _FRACTION)
    # The uniform is mantissa / 2**halvings, and a float stores its exponent plus 1023.
    halvings = 1023 - (_from_one_to_two(bits >> np.uint64(52)) - 1) * 2.0**52
    s = (mantissa - math.sqrt(2)) / (mantissa + math.sqrt(2))
    t = s * s
    tail = 1 / 9 + t * (1 / 11 + t * (1 / 13 + t * (1 / 15 + t * (1 / 17))))
    atanh = s * (1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * tail))))
    return (halvings - 0.5) * math.log(2) - 2 * atanh


@helper
def gamma(stream: Stream, i: int, shape: float) -> tuple[float, int]:
    """A gamma variate of shape 1 or more (Marsaglia and Tsang, 2000), and the next free counter."""
    d = shape - 1 / 3
    while True:
        z = math.sqrt(2 * exponential(stream, i)) * math.cos(math.pi * uniform(stream, i + 1))
        v = (1 + z / math.sqrt(9 * d)) ** 3
        i += 3
        if v > 0 and -exponential(stream, i - 1) < z * z / 2 + d * (1 - v + math.log(v)):
            return d * v, i


@helper
def beta(stream: Stream, a: float, b: float) -> float:
    first, i = gamma(stream, 0, a)
    second, i = gamma(stream, i, b)
    return first / (first + second)


@helper
def _log_factorial(k: float) -> float:
    if k < 64:
        return math.lgamma(k + 1)
    stirling = (1 / 12 - 1 / (360 * k * k)) / k
    return (k + 0.5) * math.log(k) - k + 0.9189385332046727 + stirling


@helper
def _log_mass(k: float, draws: float, few: float, many: float, replace: bool) -> float:
    shared = -_log_factorial(k) - _log_factorial(draws - k)
    if replace:
        return shared + k * math.log(few / many)
    return shared - _log_factorial(few - k) - _log_factorial(many - draws + k)


@helper
def draws_to_left(stream: Stream, draws: float, left: float, right: float, replace: bool) -> float:
    """How many draws from `left + right` rows hit the left ones: binomial or hypergeometric.

    Both by Stadlober's (1989) ratio of uniforms, reflected so that the mode is the nearer to 0.
    """
    few, many, rows = min(left, right), max(left, right), left + right
    complement = not replace and 2 * draws > rows
    taken = rows - draws if complement else draws
    mean = taken * few / rows
    variance = mean * many / rows * (1.0 if replace else (rows - taken) / (rows - 1))
    mode = np.floor((taken + 1) * (few / rows if replace else (few + 1) / (rows + 2)))
    width = 1.7155277699214135 * math.sqrt(variance + 0.5) + 0.8989161620588988
    highest = taken if replace else min(taken, few)
    peak = _log_mass(mode, taken, few, many, replace)
    i = 0
    while True:
        u = uniform(stream, i)
        k = np.floor(mean + 0.5 + width * (uniform(stream, i + 1) - 0.5) / u)
        i += 2
        if 0 <= k <= highest and 2 * math.log(u) <= _log_mass(k, taken, few, many, replace) - peak:
            break
    k = few - k if complement else k
    return k if left <= right else draws - k
