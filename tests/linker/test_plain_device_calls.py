"""Ids that are given without the model, held against the passes."""

import pytest

import irlink
from helpers.tools import irlink as command
from irlink.linker.merge.plain_device_calls import with_device_ids

DECLARED = 'declare i32 @decode(i32) "device-call"\n'
IN_A_GROUP = 'declare i32 @decode(i32) #7\nattributes #7 = { nounwind "device\\2Dcall" }\n'
UNMARKED = "declare i32 @decode(i32)\n"


def main(*lines):
    return "\n  ".join(["define void @main() {", *lines, "ret void\n}\n"])


def by_the_passes(text):
    return str(irlink.optimize(irlink.parse(text), "device-call,resolve-device-ptr"))


CALLER = main("call i32 @decode(i32 1)")
PLAIN = {
    "declared": DECLARED + CALLER,
    "group last": CALLER + IN_A_GROUP + "; the end\n",
    "group first": IN_A_GROUP + CALLER,
    "never called": DECLARED + main("; call i32 @decode(i32 1)"),
    "defined": "$decode = comdat any\n"
    'define linkonce_odr i32 @decode(i32 %x) #03 "device-call" section "a" comdat align 16 {\n'
    f"  ret i32 %x\n}}\n{CALLER}attributes #3 = {{ cold }}\n",
    "two of three": DECLARED
    + 'declare void @idle() "device-call"\ndeclare void @f() "device-call"\n'
    + main("call void @f()", "call i32 @decode(i32 1)"),
    "part of the runtime": 'declare void @irlink.device.x() "device-call"\n'
    + main("call void @irlink.device.x()"),
}
NOT_PLAIN = {
    "marked call": UNMARKED + main('call i32 @decode(i32 1) "device-call"'),
    "call with a group": UNMARKED
    + main("call i32 @decode(i32 1) #0")
    + 'attributes #0 = { "device-call" }\n',
    "through an alias": '@other = alias i32 (), ptr @decode\ndefine i32 @decode() "device-call" {\n'
    + "  ret i32 0\n}\n"
    + main("call i32 @other()"),
    "quoted callee": DECLARED + main('call i32 @"decode"(i32 1)'),
    "on one line": DECLARED + "define void @main() { call i32 @decode(i32 1) ret void }\n",
    "header on two lines": 'define i32 @decode(i32 %x)\n "device-call" {\n ret i32 0\n}\n' + CALLER,
    "id given": 'declare i32 @decode(i32) "cudaq-fnid"="5"\n' + CALLER,
    "stack alignment": 'declare i32 @decode(i32) alignstack(8) "device-call"\n' + CALLER,
    "pointer request": "declare ptr @__irlink_resolve_device_ptr(ptr)\n"
    + main("call ptr @__irlink_resolve_device_ptr(ptr null)"),
}


@pytest.mark.parametrize("text", PLAIN.values(), ids=PLAIN)
def test_plain_calls_get_what_the_passes_give(text):
    assert with_device_ids(text) == by_the_passes(text)


@pytest.mark.parametrize("text", NOT_PLAIN.values(), ids=NOT_PLAIN)
def test_the_rest_is_left_to_the_passes(text):
    assert with_device_ids(text) is None


def test_the_command_and_the_api_agree(write):
    defined = "define i32 @decode(i32 %x) {\n  ret i32 %x\n}\n"
    paths = [write("kernel.ll", DECLARED + CALLER), write("device.ll", defined)]
    text = command("link", *paths).stdout
    assert "cudaq-fnid" in text
    assert text == str(irlink.link(paths))


def test_colliding_ids_are_still_an_error(write):
    names = ("costarring", "liquid")  # they have one FNV-1a hash
    text = "".join(f'declare void @{name}() "device-call"\n' for name in names)
    path = write("kernel.ll", text + main(*(f"call void @{name}()" for name in names)))
    assert "the same realtime id" in command("link", path, check=False).stderr
