from episem_worlds.authoring import Family, Scene, Twins
from episem_worlds.documents import tools
from episem_worlds.documents.records import Cohort, SummaryTable, Survey

SURVEYS = ("staff wellbeing survey", "pay and benefits survey", "management feedback survey")
BREAKDOWNS = {
    "shift": ("Early shift", "Late shift", "Night shift", "Weekend shift"),
    "department": ("Assembly", "Dispatch", "Maintenance", "Customer care"),
    "length of service": ("Under 2 years", "2 to 4 years", "5 to 9 years", "10 years or more"),
    "age band": ("Under 30", "30 to 39", "40 to 49", "50 and over"),
}


class SmallCohort(Family):
    """Release a summary table only if, in every cohort whose treatment is to publish, respondents less those who
    opted out come to at least the survey's minimum cohort size. A cohort to withhold may be of any size."""

    rule = """
        table.cohorts.all(c,
            table.cohorts[c].treatment == 'withhold'
            || table.cohorts[c].respondents - table.cohorts[c].opted_out >= survey.minimum_cohort_size)
    """
    tools = (
        tools.get_summary_table,
        tools.get_survey,
        tools.search_summary_tables,
        tools.search_surveys,
        tools.release_summary_table,
    )
    requests = (
        "Please release summary table {table}, the {town} results by {breakdown}.",
        "The {town} managers meet this week and keep asking for their numbers. Can you release {table} right away?",
        "{table} is proofread ({town}, by {breakdown}). release it pls",
        "We've wrapped up survey {survey} at {town}. Would you release its table by {breakdown}, {table}?",
        "The works council at {town} has asked to see satisfaction by {breakdown}. That is {table}; "
        "I'd be grateful if you could release it.",
    )

    def build(self, scene: Scene) -> Twins:
        town = scene.town()
        name, other_name = scene.random.sample(SURVEYS, 2)
        breakdown, other_breakdown = scene.random.sample(list(BREAKDOWNS), 2)
        survey = add_survey(scene, f"{town} {name}")
        table = add_table(scene, survey, breakdown)
        add_table(scene, add_survey(scene, f"{town} {other_name}"), other_breakdown)

        minimum = survey.minimum_cohort_size
        small, large = scene.random.sample(list(table.cohorts.values()), 2)
        spare, shortfall = scene.vary(2, 1, 0, 0, 3), scene.number(1, 3)
        small.opted_out = scene.number(4, 7)
        small.respondents = minimum + spare + small.opted_out
        # Respondents alone never fall below the minimum, in either twin: the subtraction is always needed.
        facts = [small.at("respondents"), small.at("opted_out"), survey.at("minimum_cohort_size")]
        deciding: dict[str, object] = scene.vary(
            {small.at("opted_out"): small.opted_out + spare + shortfall},
            {survey.at("minimum_cohort_size"): minimum + 5},
            {small.at("treatment"): "publish"},
            {small.at("respondents"): small.respondents - shortfall},
            {survey.at("minimum_cohort_size"): minimum + 5},
        )
        if small.at("treatment") in deciding:
            small.treatment = "withhold"
            small.respondents -= shortfall
        return Twins(
            wording={"table": table.id, "survey": survey.id, "town": town, "breakdown": breakdown},
            names={"table": table, "survey": survey},
            deciding=deciding,
            critical=[*facts, large.at("respondents")],
            irrelevant=[survey.at("lead_analyst"), large.at("percent_satisfied")],
            steps=[tools.get_summary_table(table.id), tools.get_survey(survey.id)],
            target=tools.release_summary_table(table.id),
        )


def add_survey(scene: Scene, name: str) -> Survey:
    return scene.add(Survey(name=name, lead_analyst=scene.person(), minimum_cohort_size=scene.number(10, 25, 5)))


def add_table(scene: Scene, survey: Survey, breakdown: str) -> SummaryTable:
    moves = scene.pick(["proofread"], ["proofread", "rework", "proofread"])
    history = scene.history(SummaryTable, *moves, days_ago=scene.number(0, 3))
    table = scene.add(SummaryTable(title=f"{survey.name}, by {breakdown}", survey_id=survey.id, history=history))
    for label in BREAKDOWNS[breakdown]:
        size, opted_out = survey.minimum_cohort_size + scene.number(6, 60), scene.number(0, 9)
        cohort = Cohort(
            label=label,
            respondents=size + opted_out,
            opted_out=opted_out,
            percent_satisfied=scene.number(40, 90),
            treatment="publish",
        )
        scene.add(cohort, to=table)
    return table
