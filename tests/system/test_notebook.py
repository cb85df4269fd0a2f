import json
import sys
import tempfile

import pytest
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from support.helpers import ROOT

import lookalike

EXPECTED_DISPLAYS = {  # by a text in the cell
    'recipe="contrastive"': ["Plot: Loss", "Calibrated on"],
    ".compare(": ["similarity", "data:image/jpeg"],
    "evaluate_models": ["<table>", "MAP@R", " to +"],
    "one_shot": ["Plot: Embedding map", "Different pairs that look most alike"],
    "gallery.search": ["Query", "data:image/jpeg"],
    "lookalike.check": ["drawn-fake.jpg", "Reference"],
}


@pytest.mark.slow
def test_the_example_runs_and_its_results_show_themselves(tiny_timm, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it.
    shell, displays = InteractiveShell(), {}
    for cell in json.loads((ROOT / "examples/siamese.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            outcome = shell.run_cell(source := "".join(cell["source"]))
            outcome.raise_error()
            displays[source] = DisplayFormatter().format(outcome.result)[0].get("text/html", "")
    for marker, texts in EXPECTED_DISPLAYS.items():
        (html,) = (html for source, html in displays.items() if marker in source)
        assert [text for text in texts if text not in html] == []
        assert "<html" not in html


def test_a_label_stays_text_in_a_display(model, products, tmp_path):
    with lookalike.Gallery(tmp_path / "g", model) as gallery:
        gallery.add(photo := products / "unseen/product-20/00.jpg", label="<script>")
        assert "&lt;script&gt;" in gallery.search(photo)._repr_html_()
