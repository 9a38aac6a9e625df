"""A name for a class's code, which changes whenever its outputs may have."""

import hashlib
import inspect
import pickle
import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel

from kdbench.hashing import digest, file_digest

OWN_PACKAGES = ("kdbench", "kdbench_suites")
# A plugin's module gets this attribute when it is loaded.
SOURCE_DIGEST = "__source_digest__"
MACHINERY = {"_abc_impl", "model_config", "model_fields", "model_computed_fields"}
# From Python 3.14, a function for the annotations, which reaches all of the above.
MACHINERY |= {"__annotate__", "__annotate_func__"}

_sources: WeakKeyDictionary[type, str] = WeakKeyDictionary()


def fingerprint(component: type) -> str:
    """A built-in's version. Else the user's code, and the versions of what it inherits from."""
    if is_built_in(component):
        return f"v{getattr(component, 'version', None)}"
    own = [base for base in component.__mro__ if hasattr(base, "kind")]
    return digest([fingerprint(base) if is_built_in(base) else _code_of(base) for base in own])


def remember_source(component: type) -> None:
    """Read its files now. By the time it trains, they may hold edits that it does not have."""
    for base in component.__mro__:
        if hasattr(base, "kind") and not is_built_in(base) and (files := _files_of(base)):
            _sources.setdefault(base, digest([file_digest(file) for file in files]))


def is_built_in(component: type) -> bool:
    return component.__module__.partition(".")[0] in OWN_PACKAGES


def is_library(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None)
    return module.__name__ != "__main__" and (file is None or is_library_file(file))


def is_library_file(file: str) -> bool:
    """Whether it is kdbench's, Python's or an installed package's, and so not being edited."""
    own = [
        Path(str(sys.modules[name].__file__)).parent for name in OWN_PACKAGES if name in sys.modules
    ]
    folders = [Path(sysconfig.get_path("stdlib")), *own]
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    return bool(installed) or file.startswith("<") or any(map(Path(file).is_relative_to, folders))


def _code_of(component: type) -> list[Any]:
    """The text of its files, and what it uses of the user's code wherever that is defined."""
    loaded = getattr(sys.modules.get(component.__module__), SOURCE_DIGEST, None)
    return [loaded or _sources.get(component), _Walk().content(component)]


def _files_of(component: type) -> list[Path]:
    """Of its whole package. A script is left out, as most of it is not the class."""
    top = sys.modules.get(component.__module__.partition(".")[0])
    if top is None or top.__name__ == "__main__":
        return []
    files = [file for path in getattr(top, "__path__", []) for file in Path(path).rglob("*.py")]
    own = Path(getattr(top, "__file__", None) or "")
    return sorted(files) or [own] * own.is_file()


class _Walk:
    """The bytecode and values that a class reaches. A notebook's class has no file to read."""

    def __init__(self) -> None:
        # It holds the objects too, so that no id is used again.
        self._seen: dict[int, Any] = {}

    def content(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | int | float | str | bytes):
            return repr(value)
        if isinstance(value, list | tuple):
            return [self.content(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, dict):
            return [self.content(item) for item in value.items()]
        if isinstance(value, CodeType):
            return [value.co_code.hex(), value.co_names, self.content(value.co_consts)]
        if isinstance(value, classmethod | staticmethod | property | cached_property):
            names = ("__func__", "fget", "func")
            return self.content([getattr(value, name, None) for name in names])
        if isinstance(value, type | FunctionType | ModuleType):
            return self._definition(value)
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if hasattr(value, "detach") and hasattr(value, "numpy"):  # Its pickle holds its address.
            return self.content(value.detach().cpu().double().numpy())
        return self._object(value)

    def _object(self, value: Any) -> Any:
        """What pickle would keep of it, which covers partial functions and bound methods too."""
        if id(value) in self._seen:
            return type(value).__name__
        self._seen[id(value)] = value
        try:
            parts = value.__reduce_ex__(4)
        except (TypeError, pickle.PicklingError):  # A lock or an open file.
            return type(value).__name__
        listed = [list(part) if isinstance(part, Iterator) else part for part in parts]
        return self.content(
            [listed, getattr(value, "__func__", None), getattr(value, "__wrapped__", None)]
        )

    def _definition(self, value: type | FunctionType | ModuleType) -> Any:
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        if id(value) in self._seen or (module and is_library(module)):
            return value.__name__
        self._seen[id(value)] = value
        if isinstance(value, FunctionType):
            names = sorted(_names(value.__code__) & set(value.__globals__))
            cells = inspect.getclosurevars(value).nonlocals
            used = [value.__globals__[name] for name in names]
            return self.content(
                [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
            )
        members = {name: own for name, own in vars(value).items() if not _is_machinery(name, own)}
        if isinstance(value, type) and issubclass(value, BaseModel):
            members |= {name: field.default for name, field in value.model_fields.items()}
            members |= {name: own.default for name, own in value.__private_attributes__.items()}
        return self.content([members, getattr(value, "__bases__", ())])


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _is_machinery(name: str, value: Any) -> bool:
    """What Python, abc and pydantic add to a class or a module."""
    special = name.startswith("__") and not isinstance(value, FunctionType)
    return special or name in MACHINERY
