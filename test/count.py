"""Adds up the reports of several runs of pytest, and fails if a test or a step did.

usage: count.py FOLDER [FAILED_STEP ...]
"""

import sys
from pathlib import Path
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    kinds = {child.tag for child in case}
    if kinds & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in kinds else "passed"


def main(folder: str, *failed_steps: str) -> int:
    outcomes = [
        outcome(case)
        for report in Path(folder).glob("*.xml")
        for case in ElementTree.parse(report).iter("testcase")
    ]
    for step in failed_steps:
        print(f"FAILED: {step}")

    # A step may fail without a test that does: a build, a linter, or a run that found no tests.
    failed = max(outcomes.count("failed"), len(failed_steps))
    print(
        f"{outcomes.count('passed')} passed, {failed} failed, {outcomes.count('skipped')} skipped"
    )
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
