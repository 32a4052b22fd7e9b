"""The fake NVML stands under the real nvidia-ml-py, and both ends keep to its names."""

import json
import re
from pathlib import Path

import pynvml
import pytest

from discovery.kinds.nvidia.nvml import library
from tests.real_gpu.answers import fakes_answers_for
from tests.rigs.gpus import FAKE

RECORDED = sorted((Path(__file__).parents[3] / "recordings").glob("nvml-*.json"))


def test_every_name_that_we_use_is_the_real_modules():
    text = "".join(each.read_text() for each in Path(library.__file__).parent.glob("*.py"))
    ours = set(re.findall(r"pynvml\.(\w+)", text))
    assert {name for name in ours if not hasattr(pynvml, name)} == set()


def test_the_fake_has_only_functions_that_the_real_module_calls():
    real = re.findall(r'_nvmlGetFunctionPointer\("(\w+)"\)', Path(pynvml.__file__).read_text())
    fakes = re.findall(r"^    (?:def )?(nvml\w+)", (FAKE / "pynvml.py").read_text(), re.MULTILINE)
    assert fakes
    assert set(fakes) <= set(real)


@pytest.mark.parametrize("recording", RECORDED, ids=lambda path: path.stem)
def test_the_fake_can_answer_as_a_real_gpu_did(recording, folder):
    real = json.loads(recording.read_text())
    fakes = fakes_answers_for(real, folder / "driver")
    assert {question: fakes[question] for question in real} == real
