"""What a version's `llc` makes of a module, in terms that don't depend on its choice of code."""

import re

from helpers.tools import run_tool

_REGISTER_FAMILIES = [
    (r"\$[re]?([abcd])[xl]\b|\$[re]?([sd]i)l?\b|\$(r\d+)[dwb]?\b", r"$\1\2\3"),  # x86
    (r"\$[wx](\d+)\b", r"$x\1"),  # AArch64
    (r"\$[bhsdq](\d+)\b", r"$v\1"),
    (r"(\$[xf]\d+)_[hfdw]\b", r"\1"),  # RISC-V
    (r"(\$vgpr\d+)_lo16\b", r"\1"),
]


def _is_for(text, architectures):
    return re.search(f'triple = "(?:{architectures})', text)


def _llc(text, version, *flags, output="-"):
    """It must be silent. For these targets, `llc` takes some settings only as options."""
    if _is_for(text, "nvptx"):
        flags = (*flags, "-mcpu=sm_80")
    if _is_for(text, "amdgcn"):
        flags = (*flags, "-mcpu=gfx906")
    if _is_for(text, "riscv64") and '"lp64d"' in text:
        flags = (*flags, "-mattr=+d,+c")
        if version == 14 and "-filetype=obj" in flags:
            flags = (*flags, "-target-abi=lp64d")
    done = run_tool(f"llc-{version}", *flags, "-o", output, input=text)
    assert done.stderr == "", version
    return done.stdout


def _registers(text):
    for pattern, family in _REGISTER_FAMILIES:
        text = re.sub(pattern, family, text)
    return sorted(set(re.findall(r"\$\w+", text)) - {"$noreg", "$sgpr30_sgpr31"})


def places_in_registers(text, version):
    """For each function, the registers and stack offsets that it reads, and those it returns."""
    places = {}
    for function in _llc(text, version, "-stop-after=finalize-isel").split("\nname:")[1:]:
        head, body = function.split("\nbody:")
        slots = dict(re.findall(r"id: (\d+), type: \S+ offset: (-?\d+)", head))
        read = re.findall(r"%fixed-stack\.(\d+)(?: \+ (\d+))?[,)]", body)
        offsets = {int(slots[slot]) + int(plus or 0) for slot, plus in read}
        taken = " ".join(re.findall(r"liveins: (.*)", body))
        returned = " ".join(re.findall(r"(?:RET|PseudoRET|SI_RETURN|S_SETPC_B64)\w* (.*)", body))
        places[head.split()[0]] = (
            _registers(taken),
            min(offsets, default=None),
            _registers(returned),
        )
    return places


def _ptx_parameter(declaration):
    """Its size and alignment. Whether bits are `.b32`, `.u32` or `.f32` changes nothing."""
    size = int(re.search(r"\.[bsuf](\d+)", declaration)[1]) // 8
    count = re.search(r"\[(\d+)\]", declaration)
    alignment = None if ".ptr" in declaration else re.search(r"\.align (\d+)", declaration)
    return size * int(count[1] if count else 1), int(alignment[1]) if alignment else size


def argument_places(text, version):
    if _is_for(text, "wasm"):
        return dict(re.findall(r"\.functype\s+(\S+) (.*)", _llc(text, version)))
    if _is_for(text, "nvptx"):
        headers = r"\.(?:func|entry)\s+(\(.*?\))?\s*(\w+)\s*(\([^)]*\))"
        return {
            name: [_ptx_parameter(each) for each in re.findall(r"\.param[^,)]*", result + listed)]
            for result, name, listed in re.findall(headers, _llc(text, version))
        }
    return places_in_registers(text, version)


_PTX_DIRECTIVES = r"\.(entry|func|maxntid|reqntid|minnctapersm|maxnreg|maxclusterrank|target) +(.*)"
# What a loader or a linker reads. Register counts and the like depend on the choice of code.
_NOTES = (
    r"feature: .*|Flags: .*|\.(?:offset|size|value_kind|kernarg_segment_align|wavefront_size"
    r"|max_flat_workgroup_size|group_segment_fixed_size|symbol):.*|amdhsa\.target:.*"
)


def _ptx_marks(code):
    marks = set(re.findall(r"\.extern .*?(\w[\w.$]*)\s*[(;\[]", code))
    function = ""
    for directive, rest in re.findall(_PTX_DIRECTIVES, code):
        if directive in ("entry", "func"):
            function = re.sub(r"^\(.*?\)\s*|\(.*", "", rest)
            rest = ""
        marks.add((function, directive, re.sub(r"(, 1)+$", "", rest)))
    return marks


def _notes(path, hidden_arguments):
    """In their order. An object may give its feature bits in several notes, which linkers join."""
    listing = run_tool("llvm-readelf-22", "-hn", path).stdout
    if not hidden_arguments:
        listing = re.sub(r"\.offset:.*\s+\.size:.*\s+\.value_kind: +hidden_.*", "", listing)
    notes = re.findall(_NOTES, listing)
    features = {word for note in notes if "feature: " in note for word in re.findall(r"\w+", note)}
    others = (" ".join(note.split()) for note in notes if "feature: " not in note)
    return features | set(enumerate(others))


def _guards(path):
    for function in run_tool("llvm-objdump-22", "-d", path).stdout.split("\n\n"):
        if name := re.match(r"\w+ <(\w+)>:", function):
            for guard in re.findall(r"\t(bti\t?\w*|pac[id]\w+|aut\w+|reta[ab]|endbr\d+)", function):
                yield name[1], guard


def marks(text, version, folder, hidden_arguments=True):
    """The directives, notes, symbols and protecting instructions of the compiled module."""
    if _is_for(text, "nvptx"):
        return _ptx_marks(_llc(text, version))
    path = folder / f"{version}.o"
    _llc(text, version, "-filetype=obj", output=path)
    symbols = run_tool("llvm-nm-22", "-g", path).stdout
    found = {" ".join(line.split()[-2:]) for line in symbols.splitlines()}
    if not _is_for(text, "wasm"):
        found |= _notes(path, hidden_arguments)
    if _is_for(text, "x86_64|i686|aarch64"):
        found |= set(_guards(path))
    return found
