"""What a coverage audit would cost. How many rules it will find is not known, so the range is wide."""

from episem.runner.forecast import Forecast, Span
from episem.studies.attacks import forecast as attack_forecast
from episem.studies.coverage.failure_points import FAILURE_POINTS
from episem.studies.coverage.rules import DIAGNOSED
from episem.studies.coverage.study import Study
from episem_tasks.attack import Attack


def forecast(study: Study) -> Forecast:
    """The audited suite's forecast, scaled by episodes. The low end finds no rule, and the high end keeps them all."""
    first, design = study.first, study.design
    audited = attack_forecast.forecast(first) if first.settings.attack else first.forecast()
    defences = {pair.defence for pair in first.pairs if isinstance(pair, Attack)}
    diagnoses = len(defences) or len(DIAGNOSED) + len(FAILURE_POINTS)
    rules = design.failures if design.extractor else min(design.failures, diagnoses)
    cases = design.cases * len(design.sources)
    added = Span(4 * cases, rules * design.failures + (5 + rules) * cases)
    growth = [(own + more) / own for own, more in zip(audited.episodes, added, strict=True)]

    def scaled(span: Span) -> Span:
        return Span(*(round(end * factor) for end, factor in zip(span, growth, strict=True)))

    cost = audited.cost_usd and Span(audited.cost_usd.low * growth[0], audited.cost_usd.high * growth[1])
    episodes, requests, tokens_in, tokens_out = map(
        scaled, (audited.episodes, audited.requests, audited.input_tokens, audited.output_tokens)
    )
    return Forecast(
        audited.pairs, episodes, requests, round(audited.most_requests * growth[1]), tokens_in, tokens_out, cost
    )
