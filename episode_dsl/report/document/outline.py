"""The report's content, in order. It follows the outline of ICH M15, from the question to the appendix."""

from episode_dsl.report.document import framing, methods, results, study, validation
from episode_dsl.report.document.blocks import Document
from episode_dsl.report.document.draft import Draft
from episode_dsl.report.document.sources import Sources

SECTIONS = (
    ("Summary", framing.summary),
    ("Question of interest, context of use and model risk", framing.context),
    ("Data", study.data),
    ("Methods", methods.methods),
    ("The fitted model", results.model),
    ("Claims", results.claims),
    ("Validation", validation.validation),
    ("Limits", framing.limits),
    ("Appendix", framing.appendix),
)


def write_document(sources: Sources) -> Document:
    draft, certificate = Draft(), sources.certificate
    for title, write in SECTIONS:
        draft.section(title)
        write(draft, sources)
    return Document(
        title=f"Model analysis report: {certificate.name}",
        subtitle="Evidence from episode-dsl, arranged after the outline of ICH M15. It is not a regulatory assessment.",
        footer=f"{certificate.verdict.upper()} · model SHA-256 {certificate.sha256.model}",
        blocks=draft.blocks,
    )
