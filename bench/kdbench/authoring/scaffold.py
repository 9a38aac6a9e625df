"""Writing a new method's file."""

import re
from pathlib import Path
from string import Template

from kdbench.errors import UserError
from kdbench.fingerprints import is_built_in
from kdbench.registry import known


def write_method(name: str, folder: Path) -> Path:
    name = name.removesuffix(".py")
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z\d_-]*", name):
        raise UserError(
            f"Use letters, digits and hyphens for the name, as in my-method, not '{name}'."
        )
    if name in known("method") and is_built_in(known("method")[name]):
        raise UserError(f"There is a built-in method '{name}'. Choose another name.")
    file = folder / f"{name.replace('-', '_')}.py"
    if file.exists():
        raise UserError(f"{file} exists. Choose another name, or move it away.")
    words = re.sub(r"[-_]", "", name.title()).removesuffix("Method")
    template = Template(Path(__file__).with_name("method.py.template").read_text("utf-8"))
    file.write_text(template.substitute(name=name, file=file.name, cls=f"{words}Method"), "utf-8")
    return file
