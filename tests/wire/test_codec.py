from contextlib import suppress
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from cadre.config.keys import Config
from cadre.errors import Refusal
from cadre.runtime.runtime import Runtime
from cadre.wire.codec import camel, snake
from cadre.wire.text import inert, printable

PARAMS = [(camel, operation.types[0]) for operation in Runtime(Path()).operations.values()]
KINDS = [*PARAMS, (snake, Config)]
KEYS = sorted({codec.spell(field.name) for codec, kind in KINDS for field in structs.fields(kind)})

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=6,
)


@settings(max_examples=600)
@given(st.sampled_from(KINDS), st.data())
def test_any_json_is_parsed_or_refused_and_what_is_parsed_survives_a_round_trip(pair, data):
    codec, kind = pair
    names = [codec.spell(field.name) for field in structs.fields(kind)]
    value = data.draw(values | st.fixed_dictionaries({}, optional=dict.fromkeys(names, values)))

    parsed = None
    with suppress(Refusal):
        parsed = codec.parse(value, kind)

    if parsed is not None:
        assert codec.dump(codec.parse(codec.dump(parsed), kind)) == codec.dump(parsed)


@given(st.text(st.sampled_from("a[]()\x1b\x07\x9b\u202e\r\n\t")))
def test_shown_text_holds_no_control_code_or_link(text):
    assert all(character.isprintable() or character in "\n\t" for character in printable(text))
    assert "](" not in inert(text)
