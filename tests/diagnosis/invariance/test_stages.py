from tests.test_imports import PACKAGE, imported_modules

STAGES = ["inputs", "running", "comparing", "probing", "reporting"]


def test_each_stage_uses_only_those_before_it():
    for position, stage in enumerate(STAGES):
        paths = list((PACKAGE / "diagnosis" / "invariance" / stage).glob("*.py"))
        used = {part for x in paths for name in imported_modules(x) for part in name.split(".")}
        assert paths and used.isdisjoint(STAGES[position + 1 :]), stage
