"""Digests of Python objects that depend on their contents alone, and so are equal in every process.

A pickle does not qualify: its bytes depend on which equal objects are identical, and on the order of sets.
"""

import copyreg
import dis
import hashlib
import site
import sys
import sysconfig
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from types import CodeType, FunctionType, GetSetDescriptorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from ..parallel.serialization import is_scipy_random_variable

_PRIMITIVE_TYPES = frozenset((type(None), type(...), bool, int, float, complex, str, bytes))
_PACKAGE_NAME = __name__.partition(".")[0]
_GLOBAL_LOAD_OPCODES = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
# From Python 3.14, a class with annotations has a function that evaluates them. Its closure is the class namespace.
_ANNOTATION_FUNCTIONS = ("__annotate__", "__annotate_func__")


class ContentHasher:
    """Encodes objects as text, and hashes that. Checkpoints store the digests of keys, so their encoding is fixed.

    Parameters
    ----------
    indexed_objects : sequence, optional
        Objects that are encoded by their index in this sequence, in place of their contents.

    Attributes
    ----------
    is_complete : bool
        False once an object without readable contents, such as a lock, has been encoded by its type alone.
    has_user_code : bool
        True once a function from outside Steelyard, or a class from outside any installed package, has been encoded.
    """

    def __init__(self, indexed_objects: Sequence[Any] = ()) -> None:
        self._indices = {id(value): index for index, value in enumerate(indexed_objects)}
        self.is_complete, self.has_user_code = True, False
        # The depth of each object that is being encoded, by id, for cyclic references.
        self._depths: dict[int, int] = {}

    def compute_digest(self, value: Any) -> bytes:
        return hashlib.blake2b(self.encode_value(value).encode(), digest_size=16).digest()

    def encode_value(self, value: Any) -> str:
        value_type = type(value)
        if value_type in _PRIMITIVE_TYPES:
            return repr(value)
        if value_type is tuple:
            return f"({','.join(map(self.encode_value, value))})"
        if id(value) in self._indices:
            return f"#{self._indices[id(value)]}"
        if value_type is np.ndarray and not value.dtype.hasobject:
            data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
            return f"{value.dtype.descr}{value.shape}{hashlib.sha256(data).hexdigest()}"
        if id(value) in self._depths:
            return f"^{self._depths[id(value)]}"
        self._depths[id(value)] = len(self._depths)
        try:
            return f"{value_type.__name__}{self.encode_value(self.get_contents(value))}"
        finally:
            del self._depths[id(value)]

    def get_contents(self, value: Any) -> Any:
        """The simpler values that determine `value`."""
        value_type = type(value)
        if value_type is list:
            return tuple(value)
        if value_type in (dict, MappingProxyType):
            return tuple(value.items())
        if isinstance(value, set | frozenset):
            return tuple(sorted(map(self.encode_value, value)))
        if value_type is FunctionType:
            self.has_user_code |= not _is_steelyard_module(value.__globals__.get("__name__"))
            return _get_function_contents(value)
        if value_type is CodeType:
            return value.co_code, value.co_consts, value.co_names
        if isinstance(value, type):
            self.has_user_code |= not _is_installed_module(value.__module__)
            return _get_class_contents(value)
        if value_type in (staticmethod, classmethod):
            return value.__func__
        if isinstance(value, property):
            return value.fget
        if isinstance(value, cached_property):
            return value.func
        if isinstance(value, ModuleType | np.ufunc | GetSetDescriptorType | MemberDescriptorType):
            return value.__name__
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return None  # Its state belongs to neither the model nor the data.
        if is_scipy_random_variable(value):
            # SciPy's random variables fill caches as they are used.
            names = [name for name in vars(value) if type(getattr(value_type, name, None)) is not cached_property]
            return value_type, tuple((name, vars(value)[name]) for name in sorted(names) if not name.endswith("_cache"))
        try:
            return _get_reduced_contents(value)
        except Exception:
            self.is_complete = False
            return None


def _get_reduced_contents(value: Any) -> tuple[Any, ...]:
    """The contents that pickle would store."""
    attributes = getattr(value, "__dict__", None)  # Some objects create theirs on first access.
    reducer = copyreg.dispatch_table.get(type(value))
    reduction = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduction, str):
        return reduction, getattr(value, "__wrapped__", None)
    constructor, args, state, *iterators = (*reduction, None, None, None)[:5]
    if attributes is not None and state is attributes:
        state = tuple(sorted(state.items()))
    elif type(state) is tuple and not _is_installed_module(type(value).__module__) and _is_slot_state(state):
        # cloudpickle recreates a class without its `__slots__`, and a worker must compute the same digest.
        state = tuple(sorted(((state[0] or {}) | state[1]).items()))
    return getattr(constructor, "__name__", None), args, state, *(tuple(items or ()) for items in iterators)


def _is_slot_state(state: tuple[Any, ...]) -> bool:
    return len(state) == 2 and type(state[0]) in (dict, type(None)) and type(state[1]) is dict


def _get_function_contents(function: FunctionType) -> tuple[Any, ...]:
    """Its code and captured values. For a user's function, also the globals that it references."""
    code = function.__code__
    captured_values = tuple(map(_get_cell_value, function.__closure__ or ()))
    used_globals = []
    if _is_steelyard_module(function.__globals__.get("__name__")):
        if "<" not in code.co_qualname:  # The name of a lambda or a nested function need not be unique.
            return code.co_qualname, captured_values
    elif not _is_installed_function(function):
        global_names, all_names = _find_referenced_names(code)
        used_globals = [(name, function.__globals__[name]) for name in global_names if name in function.__globals__]
        for value in (*captured_values, *(value for _, value in used_globals)):
            if isinstance(value, ModuleType) and not _is_installed_module(value.__name__):
                used_globals += [(name, vars(value)[name]) for name in all_names if name in vars(value)]
    return code, function.__defaults__, function.__kwdefaults__, captured_values, tuple(used_globals)


def _get_cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is unassigned.
        return ...


@lru_cache(maxsize=1024)
def _find_referenced_names(code: CodeType) -> tuple[list[str], list[str]]:
    """The sorted names of the globals that `code` and its nested code load, and those with attribute names added."""
    global_names = {each.argval for each in dis.get_instructions(code) if each.opname in _GLOBAL_LOAD_OPCODES}
    all_names = set(code.co_names)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            nested_global_names, nested_names = _find_referenced_names(constant)
            global_names.update(nested_global_names)
            all_names.update(nested_names)
    return sorted(global_names), sorted(all_names)


def _get_class_contents(cls: type) -> tuple[Any, ...]:
    """The name of a library's class, or the members of a user's."""
    # A class that a function creates, as `scipy.stats.make_distribution` does, shares its name with others.
    is_importable = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    if _is_installed_module(cls.__module__) and (is_importable or FunctionType not in map(type, vars(cls).values())):
        return _PACKAGE_NAME if _is_steelyard_module(cls.__module__) else cls.__module__, cls.__qualname__
    members = [
        (name, member)
        for name, member in sorted(vars(cls).items())
        if (type(member) is FunctionType or not name.startswith(("__", "_abc_")))
        and name not in _ANNOTATION_FUNCTIONS
        and type(member) is not MemberDescriptorType
    ]
    return cls.__name__, cls.__bases__, tuple(members)


def _is_steelyard_module(name: Any) -> bool:
    return str(name).partition(".")[0] == _PACKAGE_NAME


def _is_installed_function(function: FunctionType) -> bool:
    # cloudpickle preserves the `__file__` of a function's module, but not always that of its code.
    module_file = function.__globals__.get("__file__") if function.__globals__.get("__name__") != "__main__" else None
    return _is_installed_file(function.__code__.co_filename) or _is_installed_file(str(module_file))


def _is_installed_module(name: str) -> bool:
    if _is_steelyard_module(name) or name.partition(".")[0] in sys.stdlib_module_names:
        return True
    return name != "__main__" and _is_installed_file(getattr(sys.modules.get(name), "__file__", None) or "")


@cache
def _is_installed_file(filename: str) -> bool:
    """Whether a file belongs to Python or to an installed package."""
    directories = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return filename.startswith(("<frozen", *directories))
