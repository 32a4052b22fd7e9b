"""The fake NVML stands under the real nvidia-ml-py, and both ends keep to its names."""

import re
from pathlib import Path

import pynvml

from discovery.kinds.nvidia.nvml import library
from tests.rigs.gpus import FAKE


def test_every_name_that_we_use_is_the_real_modules():
    ours = set(re.findall(r"pynvml\.(\w+)", Path(library.__file__).read_text()))
    assert {name for name in ours if not hasattr(pynvml, name)} == set()


def test_the_fake_has_only_functions_that_the_real_module_calls():
    real = re.findall(r'_nvmlGetFunctionPointer\("(\w+)"\)', Path(pynvml.__file__).read_text())
    fakes = re.findall(r"^    (?:def )?(nvml\w+)", (FAKE / "pynvml.py").read_text(), re.MULTILINE)
    assert fakes
    assert set(fakes) <= set(real)
