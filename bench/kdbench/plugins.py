"""Loading a user's file of methods, backbones or tasks, and pointing at its lines."""

import importlib
import sys
import traceback
from collections.abc import Sequence
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

import cloudpickle

from kdbench.errors import UserError, suggestion
from kdbench.fingerprints import SOURCE_DIGEST, is_library, is_library_file
from kdbench.hashing import digest, file_digest
from kdbench.registry import Kind, registered
from kdbench.user_files import check_size

# The modules that each plugin has imported from its own folder.
_helpers: dict[Path, list[str]] = {}


def load_plugins(files: Sequence[Path]) -> list[Any]:
    """Run the files anew, and give the classes that they register."""
    found: dict[tuple[str, str], tuple[Any, Path]] = {}
    for file in dict.fromkeys(file.resolve() for file in files):
        for component in _load(file):
            _, first = found.setdefault((component.kind, component.name), (component, file))
            if first != file:
                raise UserError(f"Both {first} and {file} register '{component.name}'.")
    return [component for component, _ in found.values()]


def explained(error: BaseException) -> str:
    """The error, after the last line of the user's own code that it passed through."""
    message = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    if getattr(error, "code", None) == "model-field-missing-annotation":
        message = f"{str(error).partition('. All')[0]}. Is it misspelt? A parameter needs a type, "
        message += "as in `weight: float = 1`."
    if isinstance(error, AttributeError) and error.name and error.obj is not None:
        message += suggestion(error.name, dir(error.obj))
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: SyntaxError: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_library_file(frame.filename)]
    return f"{own[-1].filename}, line {own[-1].lineno}: {message}" if own else message


def _load(file: Path) -> list[Any]:
    if not file.is_file() or file.suffix != ".py":
        raise UserError(f"The plugin {file} is not a Python file. `kdbench new NAME` writes one.")
    check_size(file)
    # Its own helpers may have been edited, and those of another folder may have the same names.
    for other in [other for other in _helpers if other == file or other.parent != file.parent]:
        for name in _helpers.pop(other):
            sys.modules.pop(name, None)
    importlib.invalidate_caches()
    spec = spec_from_file_location(f"plugin_{file.stem}_{digest(str(file))[:6]}", file)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    source, before = file.read_bytes(), _everything()
    modules_before, writes_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(file.parent))
    # Cached bytecode can hide an edit made within the same second.
    sys.dont_write_bytecode = True
    try:
        exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        cause = explained(error)
        raise UserError(cause if ", line " in cause else f"{file}: {cause}") from None
    finally:
        sys.path.remove(str(file.parent))
        sys.dont_write_bytecode = writes_bytecode
        fresh = [sys.modules[name] for name in sorted(set(sys.modules) - modules_before)]
        helpers = [own for own in fresh if _lies_in(file.parent, own) and not is_library(own)]
        _helpers[file] = [own.__name__ for own in helpers]
    code = digest([source.hex(), *(file_digest(Path(str(own.__file__))) for own in helpers)])
    for own in (module, *helpers):
        setattr(own, SOURCE_DIGEST, code)
        # Workers then get this very code, whatever happens to the file while they wait.
        cloudpickle.register_pickle_by_value(own)
    names = {own.__name__ for own in (module, *helpers)}
    added = [one for one in _everything() if one not in before and one.__module__ in names]
    if not added:
        raise UserError(f"{file} registers nothing. Put @kdbench.register above its class.")
    return added


def _lies_in(folder: Path, module: ModuleType) -> bool:
    """Libraries add stand-ins to `sys.modules`, with made-up files, and an alias of `__main__`."""
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return bool(file) and module.__name__ != "__main__" and Path(str(file)).is_relative_to(folder)


def _everything() -> list[Any]:
    return [component for kind in get_args(Kind) for component in registered(kind)]
