"""LLVM's passes give the very text that `opt` gives."""

import pytest

import irlink
import irlink.jit
from helpers.tools import CASES, compile_to_ir, run_tool
from irlink.llvm import passes, unexported

PIPELINES = [
    "mem2reg",
    "sroa<modify-cfg>,instcombine<no-verify-fixpoint>,simplifycfg<switch-to-lookup>",
    "function(sroa,early-cse<memssa>,gvn,dse,adce),globaldce",
    "function(mem2reg),ipsccp,deadargelim,globalopt,constmerge",
    "inline,sroa,tailcallelim",
    "function(sroa,loop-mssa(loop-rotate,licm),loop(indvars),loop-unroll<O3>)",
    "function(sroa,loop(loop-rotate),loop-vectorize,slp-vectorizer)",
    "module(function(sroa),cgscc(function-attrs,argpromotion)),strip,verify",
    "default<O2>",
    "default<Os>",
    "lto<O2>",
    "debugify,lower-expect,lower-switch,reg2mem",
    "asan",
]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    flags = ("-O1", "-Xclang", "-disable-llvm-passes")
    return compile_to_ir(CASES / "passes/sample.c", tmp_path_factory.mktemp("sample"), *flags)


def by_opt(path, pipeline):
    return run_tool("opt-22", "-S", f"-passes={pipeline}", path).stdout.partition("\n")[2]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_pipeline_gives_what_opt_gives(sample, pipeline):
    wanted = by_opt(sample, pipeline)
    assert wanted != by_opt(sample, "verify")
    assert str(irlink.optimize(sample, pipeline)) == wanted


def test_a_pass_writes_its_files_in_the_current_folder(sample, tmp_path, monkeypatch):
    irlink.optimize(sample, "sroa")  # so that a worker has started elsewhere
    monkeypatch.chdir(tmp_path)
    irlink.optimize(sample, "dot-cfg")
    assert (tmp_path / ".main.dot").exists()


def test_a_pass_that_prints_runs_although_the_cache_has_its_result(capsys):
    for _ in range(2):
        irlink.jit.load(b"define void @f() { ret void }", pipeline="print<domtree>")
        assert "DominatorTree for function: f" in capsys.readouterr().err


def test_a_library_with_no_symbol_table_is_explained(monkeypatch):
    monkeypatch.setattr(unexported, "_tables", lambda: (b"", range(0), range(0)))
    with pytest.raises(irlink.Error, match="has no symbol table"):
        passes.check_pipeline(["sroa"])
