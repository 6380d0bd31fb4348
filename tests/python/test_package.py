import ast
import graphlib
import json
from pathlib import Path

import seqparity


def test_the_package_has_no_import_cycle():
    """Imports inside functions count too."""
    sources = {path.stem: path for path in Path(seqparity.__file__).parent.glob("*.py")}

    def imported_by(path):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                yield from (name if name in sources or name == "_native" else "__init__" for name in names)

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
