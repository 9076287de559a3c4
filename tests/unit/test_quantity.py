import copy
import pickle
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from resource_patch import Quantity

SCALES = {
    **{suffix: Fraction(1000) ** (step - 3) for step, suffix in enumerate([*"num", "", *"kMGTPE"])},
    **{f"{letter}i": Fraction(1024) ** (step + 1) for step, letter in enumerate("KMGT")},
    **{f"e{power}": Fraction(10) ** power for power in range(-12, 13)},
}
numbers = st.from_regex(r"[+-]?[0-9]{1,6}(\.[0-9]{0,12})?", fullmatch=True)
suffixes = st.sampled_from(sorted(SCALES))
quantities = st.builds(lambda number, suffix: Quantity(number + suffix), numbers, suffixes)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("0.9Gi", "966367641600m"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("0.5Ki", "512"),
        ("1000m", "1"),
        ("0.1", "100m"),
        ("12e6", "12e6"),
        ("1E3", "1e3"),
        ("1E", "1E"),
        ("0.0000000001", "1n"),
        ("-0.0000000001", "-1n"),
        ("-0", "0"),
        ("100Ei", "9223372036854775807"),
        ("1000E", "1e21"),
    ],
)
def test_canonical_form(text, canonical):
    assert str(Quantity(text)) == canonical


@pytest.mark.parametrize(
    "text",
    ["", " 1", "1 ", "1\n", "1Zi", "1e3Mi", "1K", "1ki", "1,5", "1e", "1e1.5", "\u0663", 1, None],
)
def test_only_the_grammar_is_accepted(text):
    with pytest.raises(ValueError, match="is not a Kubernetes quantity"):
        Quantity(text)


@given(numbers, suffixes)
def test_the_value_is_exact_to_a_nanounit_away_from_zero(number, suffix):
    exact = Fraction(Decimal(number)) * SCALES[suffix]
    value = Fraction(Quantity(number + suffix).as_decimal())
    assert 0 <= abs(value) - abs(exact) < Fraction(1, 10**9)
    assert (value * 10**9).denominator == 1
    assert value * exact >= 0


@given(quantities)
def test_the_canonical_form_round_trips(quantity):
    again = Quantity(str(quantity))
    assert again == quantity
    assert hash(again) == hash(quantity)


@given(quantities, quantities)
def test_arithmetic_and_order_agree_with_fractions(one, other):
    left, right = Fraction(one.as_decimal()), Fraction(other.as_decimal())
    assert Fraction((one + other).as_decimal()) == left + right
    assert (one + other) - other == one
    assert (one < other, one == other, one >= other) == (left < right, left == right, left >= right)


@given(quantities)
def test_lossy_conversions_round_away_from_zero(quantity):
    value = abs(Fraction(quantity.as_decimal()))
    assert 0 <= abs(quantity.ceil_units()) - value < 1
    assert 0 <= abs(quantity.ceil_milli()) - value * 1000 < 1


def test_huge_amounts_are_never_written_out():
    huge = Quantity("1e999999999")
    assert str(huge) == "1e999999999"
    assert huge > Quantity("9" * 1_000_000) > Quantity("8Ei")
    assert huge.ceil_units() == 10**40
    assert Quantity("1e-999999999") == Quantity("0." + "0" * 1_000_000 + "1") == Quantity("1n")
    with pytest.raises(OverflowError):
        huge + Quantity("1")
    with pytest.raises(ValueError) as error:
        Quantity("9" * 1_000_000 + "x")
    assert len(str(error.value)) < 120


def test_it_is_an_immutable_value():
    quantity = Quantity("1.5Gi")
    with pytest.raises(AttributeError):
        quantity._value = 1
    assert str(pickle.loads(pickle.dumps(quantity))) == str(copy.deepcopy(quantity)) == "1536Mi"
    assert quantity != "1.5Gi"
    with pytest.raises(TypeError):
        quantity + 1


@pytest.mark.parametrize(
    ("result", "text"),
    [
        (Quantity("1Gi") * 3, "3Gi"),
        (0.25 * Quantity("1Gi"), "256Mi"),
        (Quantity("3") * 0.1, "300m"),
        (Quantity("1G") * Decimal("0.07"), "70M"),
        (Quantity("3Gi") * Fraction(1, 3), "1Gi"),
        (Quantity("1Gi") / 4, "256Mi"),
        (Quantity("1") / 3, "333333334n"),
        (Quantity("-1") / 3, "-333333334n"),
        (Quantity("1Gi") // 4, "256Mi"),
        (Quantity("1Gi") // 3, "357913941"),
        (Quantity("1Gi") * 0, "0"),
    ],
)
def test_multiplying_and_dividing(result, text):
    assert (str(result), result) == (text, Quantity(text))


def test_a_quantity_as_a_number():
    assert [int(Quantity(text)) for text in ("1Ki", "1500m", "-1500m")] == [1024, 1, -1]
    assert Quantity("1Gi") / Quantity("3Gi") == Fraction(1, 3)
    assert Quantity("1Gi") // Quantity("1Mi") == 1024


@pytest.mark.parametrize(
    ("other", "error"),
    [
        ("2", TypeError),
        (float("nan"), ValueError),
        (0, ZeroDivisionError),
        (Decimal("1e99999999"), OverflowError),
    ],
)
def test_a_division_with_no_answer_raises_at_once(other, error):
    with pytest.raises(error):
        Quantity("1Gi") / other
