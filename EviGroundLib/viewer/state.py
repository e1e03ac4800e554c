"""The data that the controllers change and the widgets display."""

import getpass
from collections.abc import Callable
from dataclasses import dataclass, field

from EviGroundLib.core.candidates import Candidate
from EviGroundLib.core.verdicts import Finding, VerifiedSentence
from EviGroundLib.errors import InputError
from EviGroundLib.study import Study
from EviGroundLib.study.aortic_root import AorticRootInputs
from EviGroundLib.viewer.case import Case
from EviGroundLib.viewer.job import Job

Listener = Callable[[], None]


@dataclass(frozen=True)
class NavigationTarget:
    """What the views can show of a sentence: one lesion of a finding, a finding without a mask, or its location."""

    sentence: VerifiedSentence
    finding: Finding | None = None
    candidate_id: str | None = None


def list_targets(sentence: VerifiedSentence) -> list[NavigationTarget]:
    """List the targets of `sentence`, those with a mask first. Every sentence has at least one."""
    findings = sorted(sentence.findings, key=lambda finding: (not finding.candidate_ids, not finding.claim.is_checked))
    targets = [
        NavigationTarget(sentence, finding, candidate_id)
        for finding in findings
        for candidate_id in finding.candidate_ids or (None,)
    ]
    return targets or [NavigationTarget(sentence)]


@dataclass(eq=False)
class ViewerState:
    """The open case, the selection and the running job."""

    case: Case | None = None
    study: Study | None = None
    report: str = ""  # the text in the report box, which may differ from `study.report`
    has_typed_report: bool = False  # True while no file holds `report`
    draft_report: str = ""  # what a report generator has written so far
    reviewer: str = field(default_factory=getpass.getuser)
    model_ids: tuple[str, ...] = ()  # the models that replace the bundled ones
    uses_cpu_only: bool = False
    aortic_root_inputs: AorticRootInputs = field(default_factory=AorticRootInputs)
    sentence_index: int | None = None  # in `sentences`
    target_index: int = 0  # in `targets`
    job: Job | None = None  # the job that the user waits for
    error: Exception | None = None
    listeners: list[Listener] = field(default_factory=list)  # called after each change
    input_committers: list[Listener] = field(default_factory=list)  # called before the selection or the case changes

    @property
    def sentences(self) -> tuple[VerifiedSentence, ...]:
        """The report's sentences, then those of the unreported findings."""
        return self.study.all_sentences if self.study else ()

    @property
    def sentence(self) -> VerifiedSentence | None:
        return None if self.sentence_index is None else self.sentences[self.sentence_index]

    @property
    def targets(self) -> list[NavigationTarget]:
        return list_targets(self.sentence) if self.sentence else []

    @property
    def target(self) -> NavigationTarget | None:
        return self.targets[self.target_index] if self.sentence else None

    @property
    def finding(self) -> Finding | None:
        return self.target.finding if self.target else None

    @property
    def candidate(self) -> Candidate | None:
        target = self.target
        if not (self.study and target and target.candidate_id):
            return None
        return self.study.analysis.get_candidate(target.candidate_id)

    def require_finding(self) -> Finding:
        """Return the selected finding, raising `InputError` if the selected sentence has none."""
        if self.finding is None:
            raise InputError("This sentence names no finding, so it has no reference. Edit it, or add one.")
        return self.finding

    def set_report(self, text: str, is_typed: bool) -> None:
        self.report = text
        self.has_typed_report = is_typed and bool(text.strip())

    def commit_pending_input(self) -> None:
        """Apply a stroke or a comment that an editor holds but the study does not have yet."""
        for commit in self.input_committers:
            commit()

    def notify(self) -> None:
        for listener in self.listeners:
            listener()
