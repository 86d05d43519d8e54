"""The generator is held to LLVM's own tools, and to its list of what it covers."""

import re

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

import irlink
from helpers.tools import CASES, execute, run_tool
from irlink import fuzz
from irlink.fuzz.campaign.shards import draw_by_the_seed_alone
from irlink.ir.syntax.lexer import encode
from irlink.llvm import native
from irlink.support import workers

LINKABLE = fuzz.DEFAULT_FEATURES - {
    *("device-calls", "device-pointers", "bridged-callables", "link-hazards")
}


def sample(strategy, count, number=1):
    draw_by_the_seed_alone()
    drawn = []

    @seed(number)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(strategy)
    def draw(value):
        drawn.append(value)

    draw()
    return drawn


@pytest.fixture(scope="module")
def programs():
    """In short runs, as in a campaign: a long one is mostly variations on a few programs."""
    strategy = fuzz.programs(fuzz.FEATURES)
    return [program for number in range(10) for program in sample(strategy, 40, number)]


def test_every_module_verifies(programs):
    texts = [encode(text) for each in programs for text in (*each.modules, each.whole)]
    assert len(texts) > 400
    for text in texts:
        workers.call(native.verify, text)


@pytest.mark.parametrize(
    "pattern",
    [
        *("= mul ", "phi ", "switch ", "alloca ", "insertvalue ", "shufflevector ", "invoke "),
        *("private ", "internal ", "weak ", "weak_odr ", "linkonce ", "linkonce_odr ", "common "),
        *("appending ", "extern_weak ", "available_externally ", "hidden ", "thread_local "),
        *("comdat any", "comdat largest", " alias ", "global_ctors", "global_dtors"),
        *(r'@"a b"', r"@0 =", r"%0 = type", r"\n  add ", "attributes #", "module.flags", "!dbg"),
        *(r"i64\*", r"\bptr\b", '"device-call"', "__irlink_resolve", "St8function", "@kernel"),
        *(
            "__enzyme_autodiff",
            "__enzyme_fwddiff",
            "; define ",
            r'c"[^"]*define ',
            "\r\n",
            "^\ufeff",
        ),
    ],
)
def test_programs_cover(programs, pattern):
    assert any(re.search(pattern, text) for each in programs for text in each.modules)


def test_a_native_build_prints_what_is_expected(tmp_path):
    for program in sample(fuzz.programs(LINKABLE - {"layout"}), 15):
        paths = [tmp_path / f"m{index}.ll" for index in range(len(program.modules))]
        for path, text in zip(paths, program.modules, strict=True):
            path.write_text(text)
        run_tool("llvm-link-22", *paths, "-o", tmp_path / "all.bc")
        run_tool("clang-22", "-w", tmp_path / "all.bc", "-o", tmp_path / "program")
        done = execute(tmp_path / "program")
        assert (done.stdout, done.returncode) == program.expected


def test_typed_programs_are_valid_for_llvm_14(programs):
    typed = [each.whole for each in programs if "i8* " in each.whole]
    assert len(typed) >= 20
    for text in typed[:20]:
        run_tool("llvm-as-14", "-o", "/dev/null", input=text)


def test_the_whole_program_runs_as_expected():
    features = fuzz.FEATURES - {"unreachable", "trap"}
    for program in sample(fuzz.programs(features), 30):
        assert fuzz.run(program.whole) == program.expected


def test_run_refuses_invalid_ir():
    with pytest.raises(irlink.Error, match="1:"):
        fuzz.run("define i32 @main() { ret i64 0 }")


@pytest.mark.parametrize("path", ["qir/qdk-decode.ll", "device/input.ll", "autodiff/region.ll"])
def test_layouts_of_real_modules_mean_the_same(path):
    text = (CASES / path).read_text()
    texts = sample(fuzz.layouts(text), 20)
    assert len(set(texts)) > 10
    assert len({workers.call(native.reprint, encode(each)) for each in [text, *texts]}) == 1


def test_features_choose_what_a_program_holds():
    strategy = fuzz.programs(["names"], favour=["comdats"], min_modules=2, max_modules=2)
    for program in sample(strategy, 20):
        assert len(program.modules) == 2
        assert "comdat" in program.whole
        assert "device" not in program.whole


@pytest.mark.parametrize("arguments", [{"features": ["comdat"]}, {"min_modules": 0}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(irlink.Error):
        fuzz.programs(**arguments)


def test_programs_compose_with_other_strategies():
    laid_out = fuzz.programs(["kernels"]).flatmap(
        lambda program: st.tuples(st.just(program.expected), fuzz.layouts(program.whole))
    )
    for expected, text in sample(laid_out, 5):
        assert fuzz.run(text) == expected
