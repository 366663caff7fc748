import subprocess
import sys

import pytest

pytestmark = pytest.mark.system
NOT_COMPILED = """
import gc, importlib, pathlib, numba, mboe
from mboe.demo.compiling import compile
compile()
root = pathlib.Path(mboe.__file__).parents[1]
for path in root.glob("[!.]*/mboe_*/**/*.py"):
    if "\\n@kernel\\n" in path.read_text("utf-8"):
        importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts[1:]))
kernels = [one for one in gc.get_objects() if type(one) is numba.core.registry.CPUDispatcher]
kernels = [one for one in kernels if one.targetoptions.get("nogil") and one.__module__.startswith("mboe")]
print(len(kernels) > 50, [one.__name__ for one in kernels if not one.signatures])
from mboe_dictionaries.matcher import counting, detection, occurrences
print([len(one.signatures) for one in (counting._observe_prose, detection._detect, occurrences._scan)])
"""


def test_compile_leaves_no_kernel_for_later():
    result = subprocess.run([sys.executable, "-c", NOT_COMPILED], capture_output=True, text=True)
    assert result.stdout == "True []\n[2, 2, 2]\n", result.stderr
