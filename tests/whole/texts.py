"""The code in a page, and the numbers in printed text."""

import re
from decimal import Decimal

import numpy as np

NUMBER = r"(?<![\w.])-?(?:\d+\.?\d*(?:e[-+]?\d+)?|inf\b|nan\b)"


def numbers(text):
    return np.array(re.findall(NUMBER, text), float)


def assert_shows(text, expected, rtol=1e-9, atol=0.0):
    """The numbers in `text` are the `expected` ones, rounded. One that has no decimals is exact."""
    shown = re.findall(NUMBER, text)
    assert len(shown) == len(expected), (text, expected)
    for digits, value in zip(shown, expected, strict=True):
        rounding = 0.5 * 10.0 ** Decimal(digits).as_tuple().exponent if re.search(r"\.\d", digits) else 0
        assert np.isclose(float(digits), value, rtol, atol + rounding, equal_nan=True), (text, expected)


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL))
