import ast
import subprocess
import sys

import nccl_forensics
from tests.conftest import ROOT, SAMPLES

STAGES = ["events", "reading", "parsing", "hazards", "timeline", "diagnosis", "reports"]


def test_each_stage_imports_only_those_before_it():
    for position, stage in enumerate(STAGES):
        for path in (ROOT / "nccl_forensics" / stage).rglob("*.py"):
            depth = len(path.relative_to(ROOT / "nccl_forensics").parts)
            imports = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
            assert {(node.module or node.names[0].name).split(".")[0] for node in imports if node.level == depth} <= {
                *STAGES[:position]
            }, path


def test_a_report_needs_none_of_the_slow_imports():
    program = (
        "import sys; from nccl_forensics import cli; cli.run(['analyze', sys.argv[1]]);"
        "assert not {'pandas', 'numpy', 'jinja2', 'torch'} & set(sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", program, SAMPLES / "nccl_slow_rank"], capture_output=True).returncode == 0
    )


def test_the_public_names():
    assert nccl_forensics.__all__ == [
        "Evidence",
        "InputError",
        "Location",
        "Report",
        "Verdict",
        "analyze",
        "analyze_text",
        "triage",
    ]
