import subprocess
import sys

KERNEL = """
from mboe_core.native.jit import kernel
from mboe_trial.between import (
    limits,
)

LIMIT = limits.LIMIT

@kernel
def limit():
    return LIMIT
"""


def test_a_kernel_is_compiled_again_when_a_constant_that_it_reads_changes_elsewhere(tmp_path):
    (package := tmp_path / "mboe_trial").mkdir()
    (package / "__init__.py").touch()
    (package / "kernels.py").write_text(KERNEL)
    (package / "between.py").write_text("from mboe_trial import limits")
    for limit in (7, 100):
        (package / "limits.py").write_text(f"LIMIT = {limit}")
        command = [sys.executable, "-c", "from mboe_trial.kernels import limit; print(limit())"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == f"{limit}\n"


def test_a_cached_kernel_runs_without_importing_what_compiling_needs():
    script = (
        "import sys, numpy; from mboe_core.native.string_views import string_views; "
        "print(string_views(numpy.frombuffer(b'oak', 'u1'), numpy.array([0]), numpy.array([3]))[0], "
        "'numba.np.linalg' in sys.modules)"
    )
    outputs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert outputs[1] == "oak False\n"
