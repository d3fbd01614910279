import re
import shutil
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = {
    f"{page.stem}-{number}": code
    for page in sorted(DOCS.glob("*.md"))
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL), 1)
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs_in_a_folder_like_the_demos(line, tmp_path, monkeypatch, capsys, name):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(line.marked, "marked")
    shutil.copytree(line.photos, "photos")
    shutil.copy(line.detector, "detector.onnx")
    shutil.copy(line.classifier, "classifier.onnx")
    shutil.copy(line.video, "belt.mp4")
    exec(EXAMPLES[name], {})
    assert "tomato" in capsys.readouterr().out
