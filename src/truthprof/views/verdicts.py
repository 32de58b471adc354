"""An audit's verdict, in words."""

import statistics
from collections.abc import Sequence

from truthprof.experiments.audit.known import Audit, Result
from truthprof.experiments.audit.own_program import ProgramAudit


def verdict(audit: Audit) -> list[str]:
    sentences = []
    if passed := audit.topics("passed"):
        sentences.append(f"Trust it for: {', '.join(passed)}.")
    sentences += [f"{bias.capitalize()}: shown by {', '.join(cases)}." for bias, cases in audit.biases.items()]
    if failure := failure_of(audit.results):
        sentences.append(f"{failure.rstrip('.')}.")
    if unmeasured := dict.fromkeys(result.not_applicable for result in audit.results if result.not_applicable):
        sentences.append(f"Not applicable, since it does not measure them: {', '.join(unmeasured)}.")
    for status, words in [("unclear", "Looked wrong, but was not repeated enough to tell"), ("not run", "Not run")]:
        if names := [result.case.name for result in audit.results if result.status == status]:
            sentences.append(f"{words}: {', '.join(names)}.")
    if resolutions := [result.score.resolution for result in audit.results if result.score and not result.score.biases]:
        if (usual := statistics.median(resolutions)) < 100:
            sentences.append(f"Errors under about {usual:.0f} points would not have been told from chance.")
        else:
            sentences.append("There were too few runs to tell any error from chance.")
    return sentences


def failure_of(results: Sequence[Result]) -> str:
    failed = [result for result in results if result.failures]
    failures = sum(len(result.failures) for result in failed)
    runs = failures + sum(len(result.rounds) for result in results)
    return f"In {failures} of {runs} runs, as on {failed[0].case.name}, it {failed[0].failures[-1]}" if failed else ""


def program_verdict(audit: ProgramAudit) -> str:
    if audit.failure:
        return f"It {audit.failure.rstrip('.')}."
    if audit.biases:
        return f"Do not trust it on this program: {', '.join(audit.biases)}."
    if not (margins := [result.margin for result in audit.targeted if result.slope]):
        return "Not applicable: it does not measure lines."
    if not audit.trusted:
        return "The runs were too few or too short to tell anything from chance."
    return f"No bias found. A slope within about {0.05 + min(margins):.2f} of 1 would not have been told from chance."
