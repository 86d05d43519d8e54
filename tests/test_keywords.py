"""The flags of the commands, the fields of `Options` and the keywords of the API are one list."""

import argparse
import inspect

import pytest
from llvmlite import binding, ir

import irlink
import irlink.jit
from irlink.cli import link, opt, shared
from irlink.keywords import options_from
from irlink.support.options import Options

NOT_FLAGS = {"roots", "native", "load", "lowers_device_calls", "fits_qir"}
NOT_OPTIONS = {"inputs", "input", "output", "text", "verbose", "list", "diff", "time"}
OPTS_SPELLINGS = {"level", "disable_output"}
DEAD = b"define internal void @dead() {\n  ret void\n}\n"


def flags(add_arguments):
    parser = argparse.ArgumentParser(add_help=False)
    add_arguments(parser)
    return {action.dest for action in parser._actions} - NOT_OPTIONS


def keywords(function):
    parameters = inspect.signature(function).parameters
    assert all(each.kind != each.VAR_KEYWORD for each in parameters.values())
    return set(list(parameters)[1:])


def test_each_flag_is_a_field_and_a_keyword():
    assert flags(link.add_arguments) == set(Options._fields) - NOT_FLAGS == keywords(irlink.link)
    assert flags(opt.add_arguments) - OPTS_SPELLINGS == keywords(irlink.optimize)
    of_load_alone = {"libraries", "symbols", "opt_level"}
    of_a_link = flags(shared.add_link_flags) | {"engine", "verify"}
    assert keywords(irlink.jit.load) - of_load_alone == of_a_link


@pytest.mark.parametrize("function", [irlink.link, irlink.optimize, irlink.jit.load])
def test_keywords_have_the_defaults_of_their_fields(function):
    parameters = inspect.signature(function).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    for value, default in zip(options_from(defaults), Options(), strict=True):
        assert value == default or not (value or default)


def test_a_keyword_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match="gc"):
        irlink.optimize(DEAD, "trap-unreachable", gc=True)
    with pytest.raises(TypeError, match="for_llvm"):
        irlink.jit.load(DEAD, for_llvm=15)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"gc": "no"}, "'gc' must be True or False, not 'no'"),
        ({"jobs": "2"}, "'jobs' must be a whole number or None"),
        ({"jobs": True}, "'jobs' must be a whole number"),
        ({"jobs": 0}, "at least 1"),
        ({"for_llvm": 15.0}, "'for_llvm' must be a whole number"),
        ({"device": [1]}, "'device' must be a list, with each item a string"),
        ({"device": b"f*"}, "'device' must be a list"),
        ({"engine": "gold"}, "unknown engine"),
        ({"override": 3}, "an input must be a path"),
        ({"pipeline": [len]}, "names and Pass objects"),
    ],
)
def test_a_value_of_the_wrong_type_is_refused(given, words):
    with pytest.raises(irlink.Error, match=words):
        irlink.link(DEAD, **given)


def returning(number):
    module = ir.Module(f"gives{number}")
    function = ir.Function(module, ir.FunctionType(ir.IntType(32), []), "number")
    ir.IRBuilder(function.append_basic_block()).ret(ir.IntType(32)(number))
    return module


def parsed(number):
    return binding.parse_assembly(str(returning(number)))


@pytest.mark.parametrize("make", [returning, parsed])
def test_a_module_of_llvmlite_is_an_input(make):
    assert irlink.jit.load(make(7))["number"]() == 7
    assert irlink.jit.load([make(7)], override=make(8))["number"]() == 8
    assert "ret i32 7" in str(irlink.link(make(7)))
    assert "ret i32 7" in str(irlink.optimize(make(7), "default<O2>"))


def test_a_module_of_llvmlite_has_its_name_in_errors_and_a_closed_one_is_refused():
    with pytest.raises(irlink.Error, match=r"(?s)gives2:\d+.*gives1:\d+"):
        irlink.link([returning(1), returning(2)])
    with parsed(1) as closed:
        pass
    with pytest.raises(irlink.Error, match="closed"):
        irlink.link(closed)
