from dataclasses import replace

from shapcheck.contract.faults import Fault
from shapcheck.engine.diagnosis import grouped
from shapcheck.engine.results import Failure, Result, Unexplained


def failed(scenario, group, *, explainer="mine", kind="callable", check="values", boundary=None):
    unexplained = group if isinstance(group, Unexplained) else None
    fields = Fault("wrong", "Wrong."), None, 0, None, None, str(group)
    failure = Failure(*fields, boundary=boundary, unexplained=unexplained)
    return Result(explainer, kind, scenario, check, "failed", failure=failure)


def at(hazard, **options):
    return failed(hazard, Unexplained("values", hazard), **options)


def sizes(*results):
    return sorted(map(len, grouped(results)))


def test_one_cause_is_one_finding_for_each_explainer():
    assert sizes(failed("a", "banzhaf"), failed("b", "banzhaf"), failed("c", "saabas")) == [1, 2]
    assert sizes(failed("a", "banzhaf"), failed("a", "banzhaf", explainer="other")) == [1, 1]


def test_a_general_fault_takes_in_the_unexplained_ones_of_its_part_and_library():
    plain = failed("ordinary", Unexplained("values"))
    assert sizes(plain, at("nan"), at("inf")) == [3]
    assert sizes(plain, failed("nan", Unexplained("base", "nan")), failed("b", "saabas")) == [1] * 3
    assert sizes(plain, at("nan", kind="xgboost")) == [1, 1]


def test_many_hazards_are_one_fault_unless_they_are_fitting_options():
    assert sizes(*map(at, "abcd")) == [1] * 4
    assert sizes(*map(at, "abcde")) == [5]
    options = ("dart", "growth", "monotone", "pruning", "weights")
    assert sizes(*(at(f"fitted-{name}") for name in options)) == [1] * 5


def test_a_limit_takes_in_the_other_checks_of_its_scenario():
    limit = failed("many-rows", "right with 64 rows", boundary="right with 64 rows")
    assert sizes(limit, at("many-rows", check="efficiency"), at("nan")) == [1, 2]


def test_the_words_of_a_group_decide_nothing():
    assert sizes(failed("a", str(Unexplained("values"))), at("nan")) == [1, 1]


def test_a_wrong_shape_that_the_check_of_caches_meets_too_is_one_finding():
    def malformed(scenario, group, **fields):
        result = failed(scenario, group)
        fault = Fault("malformed", "Wrong shape.", name="values shape", **fields)
        return replace(result, failure=replace(result.failure, fault=fault))

    varied = malformed("near-repeats", "malformed values shape X", inputs=("X",), variation="rows")
    assert sizes(varied, malformed("and", "malformed values shape")) == [2]
    assert sizes(varied, failed("and", "banzhaf")) == [1, 1]
