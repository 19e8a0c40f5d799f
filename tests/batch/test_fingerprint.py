import types

import numpy as np
import pytest
from scipy import stats

import steelyard as sy
from steelyard.batch.content_hash import ContentHasher
from steelyard.batch.fingerprint import compute_fingerprint
from steelyard.parallel.executors import Pool


def run_notebook_cell(source, **names):
    cell = {"__name__": "__main__", "np": np, "sy": sy, "stats": stats, **names}
    exec("import dataclasses, enum, functools, types, typing\n" + source, cell)
    return cell


def build_notebook_model(source, **names):
    return run_notebook_cell(source, **names)["m"]()


def build_callback_source(function):
    return f"{function}\n@sy.model\ndef m():\n    sy.factor(sy.apply(f, sy.sample('x', sy.Uniform(0, 1))))"


def build_observation_source(value):
    return f"@sy.model\ndef m():\n    sy.observe(sy.Laplace(sy.sample('x', sy.Normal(0, 1)), 1), {value})"


CLASS_SOURCES = [
    f"{header}\n    limit: float = 1\n    def get_limit(self) -> float: return self.limit\nconfig = Config(VALUE)"
    for header in (
        "@dataclasses.dataclass\nclass Config:",
        "@dataclasses.dataclass(frozen=True, slots=True)\nclass Config:",
        "class Config(typing.NamedTuple):",
    )
] + [
    "class Config(enum.Enum):\n    A = VALUE\n    def get_limit(self): return self.value\nconfig = Config.A",
    "class Config:\n    limit: int = VALUE\n    def get_limit(self): return self.limit\nconfig = Config()",
    "class Config:\n    @functools.cached_property\n    def get_limit(self): return lambda: VALUE\nconfig = Config()",
    "class Config:\n    table = types.MappingProxyType({0: VALUE})\n    def get_limit(self): return self.table[0]\n"
    "config = Config()",
]

# Most of these differ only where no prior draw would show it.
MODEL_SOURCES = [
    build_callback_source("def f(x): return 1.0 * (x < 1e-9 * VALUE)"),
    build_callback_source("limit = np.array([VALUE])\ndef g(x): return x < 1e-9 * limit\nf = lambda x: 1.0 * g(x)"),
    build_callback_source("f = (lambda limit: lambda x: 1.0 * (x < 1e-9 * limit))(VALUE)"),
    build_callback_source("def f(x, limit=VALUE): return 1.0 * (x < 1e-9 * limit)"),
    build_callback_source("settings.limit = VALUE\ndef f(x): return 1.0 * (x < 1e-9 * settings.limit)"),
    build_callback_source("path.write_text('VALUE')\ndef f(x): return x * float(path.read_text())"),
    build_callback_source(
        "import functools\n@functools.cache\ndef g(): return VALUE\nf = lambda x: 1.0 * (x < 1e-9 * g())"
    ),
    build_callback_source(
        "class F:\n    def g(self, x): return 1.0 * (x < 1e-9 * self.a)\no = F()\no.a = VALUE\nf = o.g"
    ),
    build_callback_source("rng = np.random.default_rng()\ndef f(x): return rng.normal(x, VALUE)"),
    *(
        build_callback_source(source + "\nf = lambda x: 1.0 * (x < 1e-9 * config.get_limit())")
        for source in CLASS_SOURCES
    ),
    """
class Flat(sy.Distribution):
    def logpdf(self, x): return 0 * x + np.log(VALUE)
    def ppf(self, q): return q
m = sy.model(lambda: sy.sample("x", Flat()))
""",
    "m = sy.model(lambda: sy.sample('x', stats.gamma(VALUE)))",
    "m = sy.model(lambda: sy.record('xVALUE', sy.sample('x', sy.Normal(0, 1))))",
    "m = sy.model(lambda: sy.require(sy.sample('x', sy.Normal(0, 1)) < VALUE))",
    build_observation_source("1, n=VALUE"),
    build_observation_source("sy.Normal(VALUE, 1)"),
    build_observation_source("stats.gamma(VALUE)"),
    build_observation_source("stats.Normal(mu=VALUE, sigma=1)"),
    build_observation_source("stats.exp(stats.truncate(stats.Normal(mu=0, sigma=1), lb=-1, ub=VALUE))"),
    build_observation_source("stats.make_distribution([stats.gamma, stats.invgamma][VALUE - 2])(a=9.0)"),
    build_observation_source("sy.Empirical([0, 1, VALUE])"),
    build_observation_source("sy.Sampler(lambda rng, size: rng.normal(VALUE, 1, size))"),
    build_observation_source("sy.Binned([0, 1, 2], [1, VALUE])"),
]


@pytest.mark.filterwarnings("ignore::steelyard.CollapseWarning")
@pytest.mark.parametrize("source", MODEL_SOURCES, ids=range(len(MODEL_SOURCES)))
def test_the_fingerprint_covers_everything_that_a_fit_depends_on(source, tmp_path):
    def compute_variant_fingerprint(value, lines=""):
        names = {"path": tmp_path / "data", "settings": types.ModuleType("settings")}
        model = build_notebook_model(lines + source.replace("VALUE", value), **names)
        before = compute_fingerprint(model)
        sy.importance(model, 200, rng=0)
        assert compute_fingerprint(model) == before
        assert before.is_complete
        return before

    assert (
        None
        is not compute_variant_fingerprint("2")
        == compute_variant_fingerprint("2", "\n\n")
        != compute_variant_fingerprint("3")
    )


def test_a_global_that_shares_its_name_with_an_attribute_is_ignored():
    source = build_callback_source("def f(x): return np.log(x)")
    assert len({compute_fingerprint(build_notebook_model(source, log=value)) for value in (1, 2)}) == 1


def test_a_worker_computes_the_same_digest_for_a_notebook_class():
    sources = [
        *CLASS_SOURCES,
        "@dataclasses.dataclass(slots=True)\nclass Config:\n    limit: int\nconfig = Config(VALUE)",
    ]
    values = [run_notebook_cell(source.replace("VALUE", "2"))["config"] for source in sources if "cached" not in source]
    with Pool() as pool:
        actual = pool.result(pool.submit(ContentHasher().compute_digest, values))
    assert actual == ContentHasher().compute_digest(values)


def test_the_digest_ignores_the_layout_and_bytecode_of_steelyard(monkeypatch):
    def compute_digest():
        return ContentHasher().compute_digest((sy.Normal, sy.compare))

    expected = compute_digest()
    monkeypatch.setattr(sy.Normal, "__module__", "steelyard")
    monkeypatch.setattr(sy.compare, "__code__", sy.compare.__code__.replace(co_names=()))
    assert compute_digest() == expected != ContentHasher().compute_digest((sy.Laplace, sy.compare))
