"""`irlink check`: its exit status, `--json`, `--why` and `--graph`."""

import json
from xml.etree import ElementTree

import pytest

from helpers.tools import CASES, irlink, run_tool

USER = """declare void @target(ptr)
declare void @fine()
define i32 @main() {
  call void @middle()
  ret i32 0
}
define internal void @middle() {
  call void @target(ptr null)
  call void @fine()
  ret void
}
"""
LIBRARY = "define void @target({ ptr, ptr } %f) { ret void }\ndefine void @fine() { ret void }\n"
SOUND = LIBRARY.replace("{ ptr, ptr }", "ptr")


@pytest.fixture
def check(write, tmp_path):
    def run(*arguments, **files):
        names = [write(f"{stem}.ll", text).name for stem, text in files.items()]
        return irlink("check", *names, *arguments, cwd=tmp_path)

    return run


def drawn(path):
    """The text in the picture, by colour, as Graphviz itself reads the file."""
    picture = ElementTree.fromstring(run_tool("dot", "-Tsvg", path).stdout)
    texts = picture.iter("{http://www.w3.org/2000/svg}text")
    return {text.text: text.get("fill", "black") for text in texts}


def test_a_sound_link_is_silent(check):
    done = check(user=USER, library=SOUND)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert json.loads(check("--json", user=USER, library=SOUND).stdout) == {
        "ok": True,
        "findings": [],
    }


def test_json_has_the_findings_that_the_text_has(check):
    text, as_json = (check(*flags, user=USER, library=LIBRARY) for flags in ((), ("--json",)))
    assert (text.returncode, as_json.returncode, as_json.stderr) == (1, 1, "")
    report = json.loads(as_json.stdout)
    (finding,) = report["findings"]
    assert not report["ok"]
    assert (finding["symbol"], finding["file"], finding["line"]) == ("target", "user.ll", 8)
    assert f"user.ll:8:3: {finding['severity']}: {finding['message']}" in text.stderr
    assert all(note["message"] in text.stderr for note in finding["notes"])


def test_allow_mismatch_for_spares_only_the_names_that_match(check):
    for globs, status in ((["other"], 1), (["other", "tar*"], 0)):
        flags = [f"--allow-mismatch-for={glob}" for glob in globs]
        assert check(*flags, user=USER, library=LIBRARY).returncode == status


def test_allow_mismatch_makes_errors_warnings(check):
    done = check("--json", "--allow-mismatch", user=USER, library=LIBRARY)
    assert done.returncode == 0
    assert [each["severity"] for each in json.loads(done.stdout)["findings"]] == ["warning"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "define void @f() { ret i32 0 }"}, "result type"),
        ({"a": SOUND, "b": SOUND}, "defined more than once"),
        ({"a": (CASES / "device" / "collision.ll").read_text()}, "same device id"),
    ],
)
def test_json_reports_whatever_would_stop_the_link(check, files, message):
    done = check("--json", **files)
    assert done.returncode == 1
    assert message in json.loads(done.stdout)["findings"][0]["message"]


def test_why_names_the_winner_the_reason_and_the_chain_of_uses(check):
    weak = "define weak void @fine() { ret void }"
    done = check("--why", "fine", user=USER, weak=weak, library=SOUND)
    assert done.stdout.splitlines() == [
        "'fine'",
        "  user.ll:2:1: declares (external): another input defines it",
        "  weak.ll:1:1: loses (weak): a strong definition beats a weak definition",
        "  library.ll:2:1: wins (external): a strong definition beats a weak definition",
        "  it is needed by 'main', which is the entry point:",
        "    user.ll:4:13: 'main' uses 'middle'",
        "    user.ll:9:13: 'middle' uses 'fine'",
    ]


def test_why_explains_comdats_and_what_is_dropped(check):
    inline = "$_Z1fi = comdat any\ndefine linkonce_odr void @_Z1fi(i32) comdat { ret void }"
    said = check("--why", "f(int)", a=inline, b=inline).stdout
    assert "b.ll:2:1: loses (linkonce_odr): the comdat '_Z1fi' (any) is taken from a.ll" in said
    (why,) = json.loads(check("--why", "f", "--gc", "--json", a=inline, b=inline).stdout)["why"]
    assert (why["symbol"], why["kept"]) == ("_Z1fi", False)


def test_why_follows_archive_members(tmp_path):
    folder = CASES / "linking" / "only-needed-archive"
    members = [folder / f"{stem}.ll" for stem in ("inner", "outer", "unused")]
    run_tool("llvm-ar-22", "rcS", tmp_path / "lib.a", *members)
    flags = ["--why", "inner", "--why", "announce", "--json"]
    done = irlink("check", folder / "main.ll", tmp_path / "lib.a", *flags)
    inner, unused = json.loads(done.stdout)["why"]
    assert [step["symbol"] for step in inner["chain"]] == ["main", "outer", "inner"]
    assert "gave up this member for 'inner'" in inner["mentions"][0]["reason"]
    assert not unused["kept"]
    assert unused["mentions"][0]["file"].endswith("lib.a(unused.ll)")


def test_why_an_unknown_symbol_is_an_error_with_a_suggestion(check):
    done = check("--why", "targt", user=USER)
    assert done.returncode == 1
    assert "no input has a symbol 'targt'\nnote: did you mean 'target'?" in done.stderr


def test_the_graph_shows_mismatches_in_red_even_when_the_check_fails(check, tmp_path):
    assert check("--graph", "out.dot", user=USER, library=LIBRARY).returncode == 1
    colours = {"user.ll": "black", "library.ll": "black", "fine": "black", "target": "red"}
    assert drawn(tmp_path / "out.dot") == colours
    check("--graph", "out.dot", user=USER, library=SOUND)
    assert drawn(tmp_path / "out.dot") == {**colours, "target": "black"}


def test_odd_names_stay_text(check, tmp_path):
    spelled, name = (
        '@"-a\\22]; x -> y\\0Aerror: &lt;\\5CN\\FF"',
        '-a"]; x -> y\nerror: &lt;\\N\udcff',
    )
    shown = '-a"]; x -> y\\0Aerror: &lt;\\N\\FF'
    files = {
        "user": USER.replace("@target", spelled),
        "library": LIBRARY.replace("@target", spelled),
    }
    done = check(f"--why={name}", "--graph", "out.dot", **files)
    assert f"this call of '{shown}'" in done.stderr
    assert done.stdout.startswith(f"'{shown}'\n")
    assert "\nerror:" not in done.stderr + done.stdout
    assert drawn(tmp_path / "out.dot")[shown] == "red"
    assert json.loads(check("--json", **files).stdout)["findings"][0]["symbol"] == name
