"""Lays out predictions, placements and checks of order."""

from typing import List

from steptrace.planning.ordering import Held
from steptrace.planning.placer import Placed
from steptrace.planning.prediction import CostOrigin, Prediction
from steptrace.units import duration, plural, size
from steptrace.views.page import Line, Page, Style, table, warnings


def prediction_page(result: Prediction) -> Page:
    change = result.predicted_us / result.baseline_us - 1 if result.baseline_us else 0
    against = f", against {duration(result.baseline_us)} as it is ({change:+.0%})" if abs(change) > 0.0005 else ""
    if result.costs == CostOrigin.ESTIMATED:
        basis = "Costs are FLOPs and bytes at each device's peak rate, so real hardware will be slower."
    else:
        basis = (
            f"Costs are the medians of {plural(len(result.steps), 'traced step')}, "
            f"which replay in {duration(result.uncalibrated_us)}."
        )
        basis += (
            f" They are fitted to the recorded untraced step, {duration(result.untraced_us)}."
            if result.untraced_us
            else ""
        )
    return [
        Line(f"A step would take {duration(result.predicted_us)}{against}.", Style.HEADLINE),
        Line(basis, Style.NOTE),
        *warnings(result.warnings),
        *table(("Device", ">Peak memory"), result.peak_bytes.items(), (str, size)),
    ]


def placed_page(result: Placed) -> Page:
    single = "one device" + ("" if result.single_device_fits else " (does not fit)")
    plans = [("this plan", result.predicted_us), ("HEFT", result.heft_us), ("round robin", result.round_robin_us)]
    plans += [(single, result.single_device_us), ("lower bound", result.bound_us)]
    devices = [(name, count, result.peak_bytes.get(name)) for name, count in result.ops_per_device.items()]
    return [
        Line(
            f"The placed step would take {duration(result.predicted_us)}, "
            f"after trying {plural(result.plans_tried, 'change')}.",
            Style.HEADLINE,
        ),
        *warnings(result.warnings),
        *table(("Placement", ">Predicted"), plans, (str, duration)),
        *table(("Device", ">Ops", ">Peak memory"), devices, (str, "{:,}".format, size)),
    ]


def order_page(results: List[Held]) -> Page:
    broken = [each for each in results if not each.held]
    steps = plural(len({each.step for each in results}), "traced step")
    headline = (
        f"The order did not hold in {len(broken)} of {plural(len(results), 'check')}."
        if broken
        else f"The order held in {steps}."
    )
    rows = [
        (
            each.step,
            each.first,
            each.second,
            "one did not run" if each.gap_us is None else f"{duration(-each.gap_us)} early",
        )
        for each in broken
    ]
    return [Line(headline, Style.HEADLINE), *table((">Step", "First", "Second", "The second was"), rows[:20])]
