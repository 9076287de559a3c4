import pytest

from resource_patch import Spec
from resource_patch._errors import Refusal
from resource_patch._spec.builder import build
from resource_patch._spec.mapping import read_instance
from resource_patch._spec.model import Instance
from resource_patch._spec.settings import read_time, with_annotations


@pytest.mark.parametrize(
    ("seconds", "spellings"),
    [
        (120, [120, 120.0, "120", " 120\n", "120s", "2m", "2 MIN", "\ufeff2\u00a0minutes"]),
        (5400, ["1h30m", "1 h 30 min", "1.5h", "1,5 hours"]),
        (None, ["off", "OFF ", False, "none", "never"]),
    ],
)
def test_a_time_as_people_type_it(seconds, spellings):
    assert {read_time("option", typed) for typed in spellings} == {seconds}


@pytest.mark.parametrize(
    "typed", ["soon", "-5", "1,200", "1h30", "500ms", "2 months", "1e3", "nan", True, "9" * 400, 0]
)
def test_anything_else_is_refused_with_the_way_out(typed):
    with pytest.raises(Refusal, match=r"^option '.*; write .* off$"):
        read_time("option", typed)


@pytest.mark.parametrize(
    ("name", "word", "default"),
    [("rollback_after", "rollback", 120), ("scale_up_timeout", "scale-up", 900)],
)
def test_an_annotation_overrules_the_option_and_that_the_code(name, word, default):
    def in_force(instance, option=None, annotation=""):
        settings = build([instance], {f"resource-{word}": option}).settings
        annotations = {f"charm-resource-patch/{word}": annotation}
        return getattr(with_annotations(settings, annotations), name)

    drop_in = Instance(("db",), api="drop-in")
    assert (in_force(drop_in), in_force(drop_in, "off")) == (default, None)
    for spec in ({"containers": {}, name: None}, Spec(containers={}, **{name: "off"})):
        off = read_instance(spec)
        assert (in_force(off), in_force(off, "1m"), in_force(off, "1m", "5")) == (None, 60, 5)
    with pytest.raises(Refusal, match=f"charm-resource-patch/{word} 'x' is not a time"):
        in_force(drop_in, annotation="x")
