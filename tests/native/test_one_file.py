"""The C that a program shows is one file that compiles alone."""

import subprocess
from importlib.resources import files

from written import parsed

import symshape as ss
from symshape.lower.statements.renderer import support_text

PACKAGE = "symshape.lower.backends.native"


def test_any_support_files_can_share_it():
    plain = ss.compile(parsed("g (float[n] x) => (y) { y = Neg(x) }"), "native").source
    names = [path.name for path in files(PACKAGE).joinpath("support").iterdir()]
    texts = (support_text(PACKAGE, name) for name in sorted(names, key=lambda x: x[-1] == "c"))
    source = "\n".join([plain, *(text for text in texts if text not in plain)])
    assert "ss_multiply_float16" in source and "ss_exponentiate" in source
    check = ["cc", "-std=gnu11", "-Werror", "-fsyntax-only", "-x", "c", "-"]
    subprocess.run(check, input=source, text=True, check=True)
