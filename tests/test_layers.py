"""The package's imports, including those inside functions and under TYPE_CHECKING, form layers without cycles."""

import ast
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "pywrap" / "steelyard"
# From the top. A package may import from lower layers, and from its own layer if that forms no cycle.
LAYERS = [
    ["__init__"],
    ["batch"],
    ["inference"],
    ["samplers"],
    ["density"],
    ["plotting", "results", "modelling", "observations", "distributions"],
    ["compiler", "random_streams"],
    ["graph"],
    ["parallel"],
]


def read_imports(package_directory):
    """Return the set of the package's modules that each of its modules imports."""
    paths = {
        ".".join(path.relative_to(package_directory.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package_directory.rglob("*.py")
    }
    imports = {}
    for module, path in paths.items():
        package = module if path.stem == "__init__" else module.rpartition(".")[0]
        targets = set()
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                targets.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), package)
                submodules = (f"{source}.{alias.name}" for alias in node.names)
                targets.update(name if name in paths else source for name in submodules)
        imports[module] = (targets & paths.keys()) - {module}
    return imports


def find_cycle(imports):
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def get_package(module):
    return [*module.split("."), "__init__"][1]


def get_layer_index(module):
    """Return the index in LAYERS. The compiled core and unlisted modules, such as `errors`, are below them all."""
    return next((index for index, layer in enumerate(LAYERS) if get_package(module) in layer), len(LAYERS))


@pytest.fixture(scope="module")
def imports():
    return read_imports(PACKAGE_DIRECTORY)


def test_every_package_has_a_layer():
    packages = {path.parent.name for path in PACKAGE_DIRECTORY.glob("*/__init__.py")}
    assert packages - {name for layer in LAYERS for name in layer} == {"_core"}


def test_modules_have_no_import_cycle(imports):
    assert find_cycle(imports) is None


def test_packages_have_no_import_cycle(imports):
    package_imports = {}
    for module, targets in imports.items():
        package = get_package(module)
        package_imports.setdefault(package, set()).update(set(map(get_package, targets)) - {package})
    assert find_cycle(package_imports) is None


def test_imports_point_to_lower_layers(imports):
    upward_imports = [
        f"{module} imports {target}"
        for module, targets in sorted(imports.items())
        for target in sorted(targets)
        if get_layer_index(target) < get_layer_index(module)
    ]
    assert upward_imports == []


@pytest.mark.parametrize(
    "source",
    [
        "def load():\n    from .first import value",
        "if TYPE_CHECKING:\n    from . import first",
        "import sample.first",
    ],
)
def test_every_form_of_import_is_found(tmp_path, source):
    package_directory = tmp_path / "sample"
    package_directory.mkdir()
    for name, text in (("__init__", ""), ("first", "from sample import second"), ("second", source)):
        (package_directory / f"{name}.py").write_text(text)
    imports = read_imports(package_directory)
    assert imports == {"sample": set(), "sample.first": {"sample.second"}, "sample.second": {"sample.first"}}
    assert find_cycle(imports) is not None
