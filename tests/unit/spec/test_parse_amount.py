import pytest
from hypothesis import given
from hypothesis import strategies as st

from resource_patch import Quantity
from resource_patch._errors import Refusal
from resource_patch._kube.resources import read_name
from resource_patch._kube.units import count, for_people
from resource_patch._spec.parse_amount import read_amount

GPU = "nvidia.com/gpu"


@pytest.mark.parametrize(
    ("resource", "typed", "result"),
    [
        ("memory", "0.9Gi", "966367642"),
        ("memory", "966367641600m", "966367642"),
        ("memory", "1.5Gi", "1536Mi"),
        ("memory", "1000000Mi", "1000000Mi"),
        ("memory", "0.15G", "150M"),
        ("memory", "1G", "1G"),
        ("memory", "2 GiB", "2Gi"),
        ("memory", "\u00a02\u202fGiB\t\r\n", "2Gi"),
        ("memory", "\ufeff2Gi", "2Gi"),
        ("memory", "2gi", "2Gi"),
        ("memory", "2GI", "2Gi"),
        ("memory", "512MB", "512M"),
        ("memory", "512mb", "512M"),
        ("memory", "8000 kB", "8M"),
        ("memory", "2.01GB", "2010M"),
        ("memory", "1,5Gi", "1536Mi"),
        ("memory", "0,500Gi", "512Mi"),
        ("memory", ".5Gi", "512Mi"),
        ("memory", "1.500Gi", "1536Mi"),
        ("memory", "512.125Mi", "524416Ki"),
        ("cpu", "1.500", "1500m"),
        ("memory", "1e9", "1e9"),
        ("memory", 2**30, "1073741824"),
        ("memory", "4194304 bytes", "4194304"),
        ("memory", "0", "0"),
        ("memory", Quantity("1Gi"), "1Gi"),
        ("cpu", "0.30000000000000004", "301m"),
        ("cpu", "0.5", "500m"),
        ("cpu", 0.5, "500m"),
        ("cpu", 1e-05, "1m"),
        ("cpu", "0,5", "500m"),
        ("cpu", "2", "2"),
        ("cpu", 2, "2"),
        ("cpu", "2 cores", "2"),
        ("cpu", "1 vCPU", "1"),
        ("cpu", "250 millicores", "250m"),
        ("cpu", "100u", "1m"),
        (GPU, "1", "1"),
        (GPU, 2.0, "2"),
        (GPU, "2 GPUs", "2"),
        ("hugepages-2Mi", "2Mi", "2Mi"),
        ("ephemeral-storage", "10 GB", "10G"),
    ],
)
def test_what_operators_type(resource, typed, result):
    assert str(read_amount(resource, typed, "option")) == result


@pytest.mark.parametrize("typed", [None, "", "  ", "\u00a0\n"])
def test_blank_is_unset(typed):
    assert read_amount("memory", typed, "option") is None


@pytest.mark.parametrize(
    ("resource", "typed", "hint"),
    [
        ("memory", "1,024Mi", "ambiguous comma; write 1024Mi"),
        ("memory", "1,500Gi", "ambiguous comma; write 1500Gi or 1.500Gi"),
        ("memory", "4.096Mi", "ambiguous point; write 4096Mi"),
        ("memory", "1e3Mi", "unknown unit; write one like 512Mi or 2Gi"),
        ("memory", "-1", "is negative; write one like 512Mi or 2Gi, or unset it"),
        ("cpu", "1.000m", "ambiguous point; write 1000m"),
        ("cpu", "2.500 millicores", "ambiguous point; write 2500millicores"),
        ("memory", "1,000,000Ki", "write 1000000Ki"),
        ("memory", "1 024Mi", "write 1024Mi"),
        ("memory", "1.2.3Gi", "not one number"),
        ("memory", "2g", "write 2G or 2Gi"),
        ("memory", "80000K", "write 80000k or 80000Ki"),
        ("memory", "8m", "thousandths of a byte; write one like 512Mi"),
        ("memory", "2 gigs", "write 2G or 2Gi"),
        ("memory", "512m", "did you mean 512Mi?"),
        ("memory", "512", "did you mean 512Mi?"),
        ("memory", "2", "did you mean 2Gi?"),
        ("memory", "0.5", "did you mean 0.5Gi?"),
        ("memory", "4194303", "is below 4Mi"),
        ("memory", "-1Gi", "is negative; write 1Gi"),
        ("memory", "1Zi", "like 512Mi or 2Gi"),
        ("memory", "Gi", "is not an amount"),
        ("memory", "2\u00b2Gi", "is not an amount"),
        ("memory", "1e999999999", "out of range"),
        ("memory", "1e4294967305", "out of range"),
        ("memory", "100Ei", "out of range"),
        ("memory", True, "is not an amount"),
        ("memory", ["1Gi"], "is not an amount"),
        ("cpu", "500M", "write 500m"),
        ("cpu", "1Gi", "has a memory unit"),
        ("cpu", "50%", "write 500m"),
        ("cpu", float("nan"), "is not an amount"),
        ("cpu", float("inf"), "is not an amount"),
        (GPU, "0.5", "nvidia.com/gpu comes in whole numbers"),
        (GPU, "500m", "nvidia.com/gpu comes in whole numbers"),
        ("ephemeral-storage", "10", "did you mean 10Gi?"),
        ("hugepages-2Mi", "3Mi", "page size of hugepages-2Mi; give the total size, such as 4Mi"),
    ],
)
def test_a_refusal_names_the_option_the_value_and_the_fix(resource, typed, hint):
    with pytest.raises(Refusal) as refusal:
        read_amount(resource, typed, "my-option")
    assert str(refusal.value).startswith("my-option ")
    assert str(typed) in str(refusal.value)
    assert hint in str(refusal.value)


@pytest.mark.parametrize("typed", ["9" * 10**6, 10**5000, "\x1b[2J" * 100], ids=range(3))
def test_a_refusal_of_anything_is_one_short_line(typed):
    with pytest.raises(Refusal) as refusal:
        read_amount("memory", typed, "memory")
    assert len(str(refusal.value)) <= 120
    assert str(refusal.value).isprintable()


@given(
    st.sampled_from(["cpu", "memory", GPU, "hugepages-2Mi"]),
    st.text("0123456789.,_' eE+-GMKikmBb%\u0130\u212a") | st.text() | st.floats() | st.integers(),
)
def test_any_value_is_read_or_refused_and_reading_is_stable(resource, typed):
    try:
        amount = read_amount(resource, typed, "option")
    except Refusal:
        return
    assert read_amount(resource, amount and str(amount), "option") == amount


@given(
    st.sampled_from(["cpu", "memory", GPU, "hugepages-2Mi"]),
    st.from_regex(r"-?[0-9]{1,4}([.,][0-9]{1,3})?(e3)?(|m|M|Mi|g|K|E|p|%| gigs)", fullmatch=True),
)
def test_an_amount_that_we_advise_is_accepted_and_plausible(resource, typed):
    try:
        read_amount(resource, typed, "option")
    except Refusal as refusal:
        facts = refusal.reason.advice.facts if refusal.reason.advice else {}
        for advised in (facts[key] for key in ("amount", "other") if key in facts):
            assert read_amount(resource, advised, "option") <= Quantity("16Ti")


@given(st.sampled_from(["cpu", "memory"]), st.integers(2**22, 10**9 - 1), st.integers(1, 10**9))
def test_an_amount_shown_to_people_can_be_typed_back_and_is_never_more(resource, counted, scale):
    counted *= scale if resource == "memory" else 1
    typed_back = count(resource, read_amount(resource, for_people(resource, counted), "option"))
    assert counted * 0.99 <= typed_back <= counted


@pytest.mark.parametrize(
    ("typed", "name"), [("hugepages-2mi", "hugepages-2Mi"), ("hugepages-1024Mi", "hugepages-1Gi")]
)
def test_page_sizes_are_spelled_as_nodes_spell_them(typed, name):
    assert read_name(typed) == name


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("memroy", "did you mean memory?"),
        ("CPU", "did you mean cpu?"),
        ("gpu", "did you mean nvidia.com/gpu?"),
        ("hugepages-2", "use hugepages-2Mi"),
        ("requests.a.io/gpu", "not a valid resource name"),
        ("a.io/b/c", "not a valid resource name"),
        (5, "unknown resource '5'"),
    ],
)
def test_a_wrong_name_gets_the_likely_one(typed, hint):
    with pytest.raises(Refusal) as refusal:
        read_name(typed)
    assert hint in str(refusal.value)
