import pytest

from resample_engine import InputError
from resample_engine.names import find_column


def test_an_exact_label_wins_and_a_loose_one_is_found():
    assert find_column("x", ["X", "x"]) == "x"
    assert find_column("life exp", [" Life  Exp ", "y"]) == " Life  Exp "
    assert find_column("1", [0, 1]) == 1


@pytest.mark.parametrize(
    ("available", "message"),
    [
        (["obese"], "Did you mean 'obese'"),
        (["Obes", "OBES"], "'Obes', 'OBES'"),
        (["obes"] * 2, "2"),
    ],
)
def test_no_match_or_several_are_refused(available, message):
    with pytest.raises(InputError, match=message):
        find_column("obes", available)
