"""Runs the examples of a page of the manual, and compares or rewrites what the page shows of them.

An example is a `python` block. A `text` block directly after it is what it prints, and a picture
directly after either is its last figure.
"""

import contextlib
import io
import re
from decimal import Decimal

import matplotlib.pyplot as plt

EXAMPLE = re.compile(
    r"^```python\n(?P<code>(?:(?!^```).)*)^```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n)?"
    r"(?:\n!\[[^]]*\]\((?P<picture>[^)]+)\))?",
    re.M | re.S,
)
FRACTION = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")
MONTE_CARLO_ERROR = re.compile(r"±[\d?]\S*")


def run(page, rewrite=False):
    """Run the page's examples in turn, and return (shown, printed) for each that shows its output.

    With `rewrite`, the page and its pictures are replaced by what the examples give.
    """
    names = {"__name__": "__main__"}
    text = page.read_text(encoding="utf-8")
    outputs = []

    def run_one(example):
        line = text.count("\n", 0, example.start("code"))
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            exec(compile("\n" * line + example["code"], str(page), "exec"), names)
        if example["picture"]:
            assert plt.get_fignums(), f"The example at line {line} draws no picture."
            if rewrite:
                plt.savefig(page.parent / example["picture"], dpi=110, metadata={"Software": None})
        plt.close("all")
        if example["printed"] is None:
            return example[0]
        printed = re.sub(r" +$", "", stream.getvalue(), flags=re.M)
        outputs.append((printed if rewrite else example["printed"], printed))
        start, end = example.span("printed")
        return text[example.start() : start] + printed + text[end : example.end()]

    rewritten = EXAMPLE.sub(run_one, text)
    if rewrite:
        page.write_text(rewritten, encoding="utf-8")
    return outputs


def agree(shown, printed):
    """Whether two outputs are the same, but for what may differ between kinds of machine.

    Words and whole numbers must be equal. Other numbers may differ by 2%, or by one in the last
    digit. Spacing and Monte Carlo errors are not compared.
    """
    first, second = (FRACTION.split(MONTE_CARLO_ERROR.sub("", text)) for text in (shown, printed))
    if [part.split() for part in first[::2]] != [part.split() for part in second[::2]]:
        return False
    return all(_close(Decimal(a), Decimal(b)) for a, b in zip(first[1::2], second[1::2]))


def _close(a, b):
    last_digit = Decimal(10) ** max(a.as_tuple().exponent, b.as_tuple().exponent)
    return abs(a - b) <= max(last_digit, abs(a) / 50)
