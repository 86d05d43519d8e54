"""The handler, built as a library and called as a provider's transport would."""

import ctypes
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import irlink
from helpers.device import HEADER, REQUEST, RESPONSE, GuardedSlots, compile_decoder
from helpers.tools import CASES
from helpers.tools import irlink as command
from irlink.transforms.device.ids import md5_id, realtime_id

INVALID, TOO_LARGE, REMOTE_ERROR = 1, 5, 6
DISPATCH = "device-dispatch"
many = settings(max_examples=150, deadline=None, database=None, derandomize=True)


def built(folder, *arguments):
    library = folder / "provider.so"
    command("build", "--shared", "-p", DISPATCH, *arguments, "-o", library, check=True)
    return GuardedSlots(ctypes.CDLL(str(library)).irlink_device_dispatch)


@pytest.fixture(scope="module", params=["c", "cpp"])
def slots(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("provider")
    flags = ["-O2", "--gc"] if request.param == "c" else []
    return built(folder, compile_decoder(folder, request.param), *flags)


def packed(bits):
    return np.packbits(np.array(bits, bool), bitorder="little").tobytes()


def request_to_weigh(bits, numbers):
    payload = struct.pack("<?7xQ", True, len(bits)) + packed(bits)
    payload += bytes(-len(payload) % 2) + struct.pack("<h", -3)
    payload += bytes(-len(payload) % 8)
    return payload + struct.pack(f"<Q{len(numbers)}fb", len(numbers), *numbers, -2)


BITS = st.lists(st.booleans(), max_size=140)
NUMBERS = st.lists(st.integers(-99, 99), max_size=9)
COUNTS = st.one_of(st.integers(0, 600), st.integers(2**64 - 99, 2**64 - 1)) | st.builds(
    lambda power, more: 2**power + more, st.integers(28, 63), st.integers(-2, 9)
)


@many
@given(BITS, NUMBERS, st.sampled_from([md5_id, realtime_id]))
def test_either_id_reaches_the_function(slots, bits, numbers, id_of):
    expected = -18 + sum(i for i, bit in enumerate(bits, 1) if bit)
    expected += sum(i * number for i, number in enumerate(numbers, 2))
    answer = slots.call(id_of("weigh"), request_to_weigh(bits, numbers))
    assert answer == (0, struct.pack("<d", expected))


@many
@given(BITS, NUMBERS, st.data())
def test_a_request_of_any_other_length_is_refused(slots, bits, numbers, data):
    payload, identity = request_to_weigh(bits, numbers), realtime_id("weigh")
    cut = data.draw(st.integers(0, len(payload) - 1))
    assert slots.call(identity, payload[:cut]) == (INVALID, b"")
    assert slots.call(identity, payload + bytes(cut + 1)) == (INVALID, b"")
    assert slots.call(identity, payload[:cut], length=len(payload)) == (INVALID, b"")
    assert slots.call(identity, payload, length=2**32 - 1 - cut) == (INVALID, b"")


@many
@given(COUNTS, COUNTS, BITS, st.integers(0, 40))
def test_a_count_never_leads_outside_the_slots(slots, wanted, claimed, bits, spare):
    for count in (claimed, len(bits)):
        payload = struct.pack("<QQ", wanted, count) + packed(bits)
        status, response = slots.call(realtime_id("flip"), payload, spare)
        is_whole = (count + 7) // 8 == len(packed(bits))
        fits = (wanted + 7) // 8 <= len(payload) + spare
        assert (status == 0) == (is_whole and fits)
        if is_whole and not fits:
            assert (status, response) == (TOO_LARGE, b"")
        elif status == 0 and count == len(bits):
            assert response == packed([i >= count or not bits[i] for i in range(wanted)])


@many
@given(st.binary(max_size=90), st.sampled_from(["weigh", "flip", "ramp", None]), st.booleans())
def test_any_bytes_in_a_slot_of_any_size_get_an_answer(slots, noise, name, at_end):
    slot = HEADER.pack(REQUEST, md5_id(name), len(noise), 0, 0) + noise if name else noise
    response = slots.exchange(slot, at_end)
    if len(slot) >= 8:
        magic, status = struct.unpack_from("<Ii", response)
        assert magic == RESPONSE and status in ((0, INVALID, TOO_LARGE) if name else (INVALID,))


def test_an_unknown_id_has_its_own_status(slots):
    assert slots.call(realtime_id("other"), bytes(8)) == (REMOTE_ERROR, b"")


@pytest.mark.parametrize("level", [0, 2])
def test_a_cuda_q_users_decoder_needs_no_declaration(tmp_path, level):
    source = (CASES / "device" / "realtime" / "decoder.cpp").read_text()
    slots = built(tmp_path, compile_decoder(tmp_path, "cpp", level, source), "--device", "decode_*")
    for identity in (2618643476, 411746424):
        assert slots.call(identity, struct.pack("<qQB", 7, 3, 0b101)) == (0, struct.pack("<i", 2))


def test_a_mangled_name_gives_the_elements_and_an_output_keeps_its_size(tmp_path):
    source = """#include <vector>
        void twice(std::vector<double> in, std::vector<double> &out) {
          for (double &x : in) x *= 2;
          out = std::move(in);
        }"""
    slots = built(tmp_path, compile_decoder(tmp_path, "cpp", 2, source), "--device", "twice")
    identity = realtime_id("_Z5twiceSt6vectorIdSaIdEERS1_")
    assert slots.call(identity, struct.pack("<QddQ", 2, 1, 4, 2)) == (0, struct.pack("<dd", 2, 8))
    assert slots.call(identity, struct.pack("<QddQ", 2, 1, 4, 3)) == (REMOTE_ERROR, b"")


def declared(name, text):
    return f'@__irlink_device_declare_{name} = weak constant [{len(text)} x i8] c"{text}"\n'


@pytest.mark.parametrize(
    ("before", "parameters", "message"),
    [
        ("", "ptr, i64", "nothing says which elements"),
        ("", "ptr dereferenceable(40)", "nothing says which elements"),
        ("", "i1, ptr, i64, float", r"DECLARE\(f, int32_t\(bool, const T\[\], float\)\)"),
        ("", "ptr dereferenceable(24), i64", r"\(const std::vector<T> &, int64_t\)\)"),
        ("", "{ ptr, i64 }", "nothing says which elements"),
        (declared("f", "int(const int[])"), "ptr, i32", "parameter 1 does not fit"),
        (declared("f", "int(const int[])"), "ptr, i64, i8", "has more parameters"),
        (declared("f", "long(int)"), "i32", "the result does not fit"),
        (declared("f", "int(int[])"), "ptr, i64", "one vector that is not const"),
        (declared("f", "int(int *)"), "ptr", "neither a number"),
        (declared("f", "int("), "ptr", "can't be read"),
    ],
)
def test_an_element_type_is_never_guessed(write, before, parameters, message):
    path = write("a.ll", f'{before}define i32 @f({parameters}) "device-call" {{ ret i32 0 }}')
    with pytest.raises(irlink.Error, match=message) as raised:
        irlink.link([path], pipeline=DISPATCH)
    assert "a.ll:" in str(raised.value)


def test_declarations_must_agree_with_each_other_and_with_a_mangled_name():
    first, same, other = (
        declared("f", f"void(const std::vector<{element}> &)").encode()
        for element in ("int", "int32_t", "float")
    )
    irlink.link([first, same])
    with pytest.raises(irlink.Error, match=r"'f' is declared as 'void.const std::vector<float>"):
        irlink.link([first, other])
    takes_ints = b"define void @_Z1fRKSt6vectorIiSaIiEE(ptr) { ret void }"
    assert irlink.link([takes_ints, same], pipeline=DISPATCH).function("irlink_device_dispatch")
    with pytest.raises(irlink.Error, match="its name gives it other vectors"):
        irlink.link([takes_ints, other], pipeline=DISPATCH)


def test_one_functions_md5_may_not_be_anothers_realtime_id():
    text = f'define void @a() "cudaq-fnid"="{realtime_id("b")}" {{ ret void }}\n'
    with pytest.raises(irlink.Error, match="'b' and 'a' have the same device id"):
        irlink.link(
            [(text + 'define void @b() "device-call" { ret void }').encode()], pipeline=DISPATCH
        )


def test_a_module_with_nothing_to_serve_is_refused():
    done = command("link", "-", "-p", DISPATCH, "--device", "g", input="declare void @f()")
    assert done.returncode == 1 and "finds no device function" in done.stderr
    assert done.stderr.count("matches no function") == 1


def test_a_transport_among_the_inputs_calls_the_handler_by_the_name_given():
    text = b"""
        declare void @serve(ptr, ptr, i64)
        define internal zeroext i1 @odd(i8 zeroext %x) "device-call" {
          %low = trunc i8 %x to i1
          ret i1 %low
        }
        define void @poll(ptr %slot) {
          call void @serve(ptr %slot, ptr %slot, i64 25)
          ret void
        }"""
    program = irlink.jit.load(text, pipeline=f"{DISPATCH}<handler=serve>")
    slot = bytearray(HEADER.pack(REQUEST, md5_id("odd"), 1, 2, 3) + b"\x07")
    program["poll"](slot)
    assert slot == HEADER.pack(RESPONSE, 0, 1, 2, 3) + b"\x01"
