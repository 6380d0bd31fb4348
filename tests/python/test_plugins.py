"""A plug-in's path in place of a kernel."""

import subprocess
from pathlib import Path

import pytest

import seqparity

ROOT = Path(__file__).resolve().parents[2]


def test_a_plugin_is_run_and_checked(tmp_path):
    library, sources = tmp_path / "gru.so", (ROOT / "examples/c_plugin").glob("*.c")
    (tmp_path / "seqparity").symlink_to(ROOT / "plugin")
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{tmp_path}", *sources, "-lm", "-o", library], check=True)
    assert seqparity.fuzz(library, cases=50).passed
    report = seqparity.fuzz(library, ["gru", "lstm"], cases=50)
    assert report.exit_code == 3
    assert "lstm was asked for, but nothing of it was checked" in str(report)
    with pytest.raises(seqparity.Unsupported):
        seqparity.run(seqparity.Case("outer_product", {"left": [[2.0]], "right": [[3.0]]}), library)
