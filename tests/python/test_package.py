import ast
import graphlib
import json
from pathlib import Path

import seqparity


def test_the_package_has_no_import_cycle():
    """Imports inside functions count too."""
    root = Path(seqparity.__file__).resolve().parent
    sources = {str(path.relative_to(root).with_suffix("")): path for path in root.rglob("*.py")}

    def imported_by(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                folder = path.parents[node.level - 1].relative_to(root)
                for name in [node.module] if node.module else [alias.name for alias in node.names]:
                    candidates = (folder / name, folder / name / "__init__", folder / "__init__")
                    yield next(str(each) for each in candidates if str(each) in (*sources, "_native"))

    graph = {name: set(imported_by(path)) for name, path in sources.items()}
    assert "pytorch" in graph["_gate"]
    graphlib.TopologicalSorter(graph).prepare()


def test_a_finding_has_its_site_and_symptoms(gru_case, monkeypatch):
    data = seqparity.judge(gru_case, {"hidden": seqparity.run(gru_case)["hidden"] + 1}).to_dict()
    group = data["backends"][0]["rows"][0]["findings"][0]
    group["symptoms"] = [
        group | {"example": group["example"] | {"site": None, "property": "isolation"}, "symptoms": []}
    ]
    group["example"]["site"] = "reset"
    monkeypatch.setattr(seqparity._native, "render", lambda text, format: text)
    finding = seqparity.Report(json.dumps(data)).findings[0]
    assert finding.site == "reset"
    assert [(other.property, other.site, other.symptoms) for other in finding.symptoms] == [
        ("isolation", "", ())
    ]
