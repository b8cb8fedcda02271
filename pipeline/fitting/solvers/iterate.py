"""The passes of the preconditioned solver."""

import operator

from pipeline.batch.design import Design
from pipeline.batch.exact import Exact
from pipeline.batch.preconditioned import Iteration, Question
from pipeline.fitting.choices import Choices
from pipeline.fitting.passes import Handle, Passes
from pipeline.fitting.scaled import ScaledBlocks
from pipeline.fitting.solvers.summarise import sample_gram
from pipeline.fitting.threads import decomposing
from pipeline.numerics.arrays import Array
from pipeline.settings import Fit


def iterate(passes: Passes, choices: Choices, design: Handle) -> tuple[Handle, list[float], bool]:
    """The last iteration, the excess error after each pass, and whether the sample took float64."""
    step, blocks, shape, budget = choices.step, choices.blocks, choices.shape, choices.budget
    solver, gram = sample_gram(passes, blocks, design, shape.sample_rows())
    state = passes.call("decompose", decomposing, shape.width, _start, step, blocks, solver, gram)
    training, excesses, refined = blocks.raw.holding(test=False), [], False
    del gram
    for _ in range(choices.passes):
        question = passes.call("iterate", Iteration.question, state)
        answer = passes.reduce("iterate", training, _answer, operator.add, blocks, question)
        state = passes.call("iterate", Iteration.after, state, answer)
        excess, stuck, limited = passes.call("iterate", _progress, state).result()
        if limited and not refined and choices.may_refine():
            state, refined = _in_float64(passes, choices, design, state), True
            excess, stuck, _ = passes.call("iterate", _progress, state).result()
        excesses.append(excess)
        if excess <= step.allowed_excess or stuck or (budget and not budget.allows_pass(shape)):
            break
    return state, excesses, refined


def _in_float64(passes: Passes, choices: Choices, design: Handle, state: Handle) -> Handle:
    blocks, shape = choices.finer().blocks, choices.shape
    finer = passes.call("layer", _finer, design)
    solver, gram = sample_gram(passes, blocks, finer, shape.sample_rows())
    own = passes.call("decompose", decomposing, shape.width, Exact.finish, solver, gram)
    return passes.call("decompose", Iteration.refined, state, choices.step, own)


def _finer(design: Design) -> Design:
    return Design(design.layer, design.shift.astype("float64"))


def _start(step: Fit, blocks: ScaledBlocks, solver: Exact, gram: Array) -> Iteration:
    classes = blocks.raw.problem.classes is not None
    return Iteration.start(step, solver.design, solver.finish(gram), blocks.inputs.rows, classes)


def _answer(blocks: ScaledBlocks, question: Question, block: range) -> Array:
    return question.summarise(blocks.training(block))


def _progress(state: Iteration) -> tuple[float, bool, bool]:
    return state.excess, not state.pending.shape[1], state.solution()[1].limited_by_rounding()
