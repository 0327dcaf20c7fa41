"""PLAYGROUND_RANDOM_PROGRAMS sets how many programs the comparisons run."""

import pytest

import playground as pg
from random_programs import scalars
from random_programs.programs import THREADS, Program, as_array, seeds
from support import TARGETS, simulating_final_programs, unsafe_simt


@pytest.mark.parametrize("seed", seeds(120))
def test_the_simulator_agrees_with_scalar_evaluation(seed):
    program = Program(seed)
    arrays = {name: scalars.Array(numbers, dtype) for name, (dtype, numbers) in program.arguments().items()}
    scalars.evaluate(program.source, arrays, THREADS)
    expected = {name: as_array(array.dtype, array.numbers) for name, array in arrays.items()}
    program.compare(program.launch("sim"), expected)


@pytest.mark.parametrize("seed", seeds(48))
def test_the_final_program_agrees_with_the_source(seed):
    program = Program(seed)
    expected = program.launch("sim")
    with simulating_final_programs():
        program.compare(program.launch("sim"), expected)


@pytest.mark.parametrize("seed", seeds(24))
def test_the_final_program_reports_the_same_fault_as_the_source(seed):
    def fault():
        arrays = {name: as_array(*given) for name, given in program.arguments().items()}
        # Each array is too short for some threads, so the first to fault depends on the branches taken.
        arrays |= {name: arrays[name][: lengths[name]] for name in program.outputs}
        with pytest.raises(pg.KernelFault) as raised:
            unsafe_simt(program.source)[1, THREADS](**arrays)
        return str(raised.value), arrays

    program = Program(seed)
    lengths = {name: program.random.randrange(THREADS // 2, THREADS - 3) for name in program.outputs}
    with pg.use("sim"):
        message, expected = fault()
    with simulating_final_programs():
        final_message, actual = fault()
    assert final_message == message
    program.compare(actual, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("seed", seeds(48))
def test_the_gpu_agrees_with_the_simulator(seed):
    program = Program(seed)
    program.compare(program.launch("gpu"), program.launch("sim"))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_program_assembles(seed):
    program = Program(seed)
    arrays = {name: as_array(*given) for name, given in program.arguments().items()}
    compiled = unsafe_simt(program.source)[1, THREADS].compile(**arrays, arch=TARGETS[seed % len(TARGETS)])
    assert compiled.cubin.startswith(b"\x7fELF")
