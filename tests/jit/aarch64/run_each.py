"""Does `irlink run` for each list of arguments in a JSON object, in a fork of this one Python."""

import json
import os
import sys
import tempfile

import llvmlite.binding  # noqa: F401

import irlink.cli.run
import irlink.jit.codegen.objects


def outcome(arguments):
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        if (child := os.fork()) == 0:
            os.dup2(out.fileno(), 1)
            os.dup2(err.fileno(), 2)
            sys.argv[1:] = ["run", *arguments]
            irlink.cli.entry()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        out.seek(0)
        err.seek(0)
        return status, out.read(), err.read()


if __name__ == "__main__":
    commands = json.loads(sys.argv[1])
    print(json.dumps({name: outcome(arguments) for name, arguments in commands.items()}))
