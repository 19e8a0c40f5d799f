"""Each pass alone, and the shape of the programs that they give together."""

import numpy as np
import pytest
from scipy import special

import oracle
import steelyard as sy
from steelyard import _core
from steelyard.compiler import NotDifferentiableError, Plan, evaluate_nodes, format_passes
from steelyard.compiler.passes import GRAPH_PASSES, run_graph_passes, run_program_passes
from steelyard.graph import OPERATIONS, Node, build_gradient

A, V = Node.input("a"), Node.input("v", (12,))
INPUTS = {A: np.linspace(0.5, 2, 5), V: np.random.default_rng(0).normal(size=(5, 12))}


def get_ops(tape):
    return [line.split(" = ")[1].split("(")[0].split("<")[0] for line in str(tape).splitlines()[:-1]]


def create_likelihoods(row_count, seed=0):
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=(row_count, 12)), rng.permutation(row_count) % 12
    y, binary = rng.normal(size=row_count), rng.integers(2, size=row_count)
    return {
        "logistic": sy.Bernoulli(logit=x @ V).logpdf(binary).sum(),
        "groups": sy.Bernoulli(logit=V[group] + A * y).logpdf(binary).sum(),
        "row sums": np.log(np.exp(-np.square(y[:, None] - V) / A).sum(axis=1)).sum(),
        "column sums": np.log(np.exp(np.tanh(x * V)).sum(axis=0)).sum(),
        "broadcast rows": np.logaddexp((x @ V)[:, None] * A, np.tanh(x * V)).sum(),
    }


def test_every_elementwise_operation_has_an_instruction_and_a_derivative():
    for name, operation in OPERATIONS.items():
        if operation.numpy is not None:
            assert name in _core.evaluator.INSTRUCTIONS
            assert operation.partial is not None


@pytest.mark.parametrize(
    ("name", "removed", "added"),
    [("substitute", None, "tanh"), ("fold", "sum", "reduce"), ("simplify", "take", "broadcast")],
)
def test_a_graph_pass_alone_keeps_the_value(name, removed, added):
    bound = Node.input("bound")
    value = np.exp(np.linspace(0, 1, 20)[:, None] * V * bound).sum()
    before, after = (run_graph_passes([value], {bound: np.tanh(A)}, passes=passes) for passes in ((), (name,)))
    assert added not in str(before)
    assert added in str(after)
    assert removed is None or (removed in get_ops(before) and removed not in get_ops(after))
    inputs = INPUTS | {bound: np.tanh(INPUTS[A])}
    np.testing.assert_allclose(
        oracle.evaluate(after.build_merged_graph(value), inputs, 5), oracle.evaluate(value, inputs, 5)
    )


def test_merging_alone():
    data = np.arange(12.0)
    assert get_ops(run_graph_passes([np.exp(V * data) + np.exp(V * data.copy())], passes=())) == [
        "load",
        "mul",
        "exp",
        "add",
    ]


def test_differentiation_alone():
    gradient = build_gradient(np.exp(A * 3.0), A)
    tape = run_graph_passes([gradient], passes=("differentiate",))
    np.testing.assert_allclose(oracle.evaluate(tape.build_merged_graph(gradient), INPUTS, 5), 3 * np.exp(3 * INPUTS[A]))


def test_every_pass_is_printed():
    value = create_likelihoods(100)["logistic"]
    listings = format_passes([value, build_gradient(value, V)])
    assert list(listings) == [*GRAPH_PASSES, "fuse", "schedule", "allocate"]
    assert "gradient" in listings["simplify"]
    assert "dot_transposed" in listings["differentiate"]
    assert "sum_softplus" in listings["fuse"]
    assert listings["schedule"].count("loop(100)") == listings["allocate"].count("loop(100)") == 1


@pytest.mark.parametrize("name", create_likelihoods(20))
def test_program_length_and_memory_do_not_grow_with_the_data(name):
    sizes = set()
    for row_count in (2000, 6000):
        value = create_likelihoods(row_count)[name]
        assembly = run_program_passes(run_graph_passes([value, build_gradient(value, V)]))
        sizes.add((len(assembly.instructions), assembly.register_count, assembly.tile_count))
    assert len(sizes) == 1
    assert sizes.pop()[1] < 150
    (gradient,) = evaluate_nodes([build_gradient(value, V)], 5, inputs=INPUTS)
    np.testing.assert_allclose(gradient, oracle.differentiate(value, V, INPUTS, 5), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", create_likelihoods(20))
def test_one_structure_gives_one_program(name):
    values = [create_likelihoods(300, seed)[name] for seed in range(5)]
    assert len({str(Plan([value, build_gradient(value, V)])) for value in values}) == 1


@pytest.mark.parametrize("name", create_likelihoods(20))
@pytest.mark.parametrize("particles", [5, 120])
def test_threads_that_divide_the_data_give_the_same_bytes(name, particles):
    value = create_likelihoods(5000)[name]
    plan, inputs = (
        Plan([value, build_gradient(value, V)]),
        {n: np.resize(a, (particles, n.size)) for n, a in INPUTS.items()},
    )
    serial, *parallel = (
        [array.tobytes() for array in plan.run(particles, inputs, threads=count)] for count in (1, 2, 3)
    )
    assert parallel == [serial, serial]


def test_a_bound_call_reads_its_inputs_each_time():
    points, result = np.zeros(3), np.empty(3)
    call = Plan([np.exp(A)]).bind(3, {A: points}, [result])
    for x in (0.0, 1.0):
        points[:] = x
        call()
        np.testing.assert_allclose(result, np.exp(x))


def test_a_model_without_a_gradient_says_why():
    def simulate(x):
        return x

    output = Node("apply", (A,), (), simulate)
    with pytest.raises(NotDifferentiableError, match="Python function simulate"):
        Plan([build_gradient(np.exp(output), A)])
    (gradient,) = evaluate_nodes([build_gradient(np.where(output > 1, A * A, 0.0), A)], 5, inputs=INPUTS)
    np.testing.assert_allclose(gradient, np.where(INPUTS[A] > 1, 2 * INPUTS[A], 0.0))


def test_second_derivatives():
    x = np.random.default_rng(0).normal(size=(200, 12))
    value = np.logaddexp(0.0, x @ V).sum()
    (row,) = evaluate_nodes([build_gradient(build_gradient(value, V)[3], V)], 5, inputs=INPUTS)
    p = special.expit(INPUTS[V] @ x.T)
    np.testing.assert_allclose(row, (p * (1 - p) * x[:, 3]) @ x, rtol=1e-10)


def test_scipy_error_states_do_not_affect_a_run():
    with special.errstate(all="raise"):
        (result,) = evaluate_nodes([np.where(A > 0, A, special.ndtri(A + 5))], 5, inputs=INPUTS)
    assert (result == INPUTS[A]).all()
