"""What is known of a model before any of it is downloaded or imported."""

from dataclasses import dataclass
from enum import StrEnum

from EviGroundLib.core.candidates import CHEST_LABELS

NON_COMMERCIAL = "Its licence forbids commercial use."
PICKLED = "Its weights are pickles, which can run code on this computer when they are loaded."
REMOTE_CODE = "It runs Python code from its publisher's repository on this computer."
_SHORT_REVISION_LENGTH = 12


class Role(StrEnum):
    """A protocol of `EviGroundLib.evidence.interfaces` that a model implements."""

    ANATOMY = "anatomy"  # `AnatomySegmenter`
    ORGANS = "organs"  # `OrganModel`
    LESIONS = "lesions"  # `Detector`
    SENTENCES = "sentences"  # `SentenceGrounder`
    REPORT = "report"  # `ReportGenerator`


@dataclass(frozen=True)
class Repository:
    """Files on the Hugging Face Hub.

    Attributes:
        id: "owner/name". The files are downloaded into the subdirectory "name" of the weights directory.
        revision: A commit hash, so that the files cannot change after the user has consented.
        patterns: Glob patterns of the files to download.
    """

    id: str
    revision: str
    patterns: tuple[str, ...] = ("*",)


@dataclass(frozen=True)
class Card:
    """The description of an external model.

    Attributes:
        name: The name for `--model`, in letters, digits and hyphens.
        summary: What the model gives, in a few words.
        version: The version of its package, or "" if it has none.
        licence: The licence of its weights.
        roles: The protocols that the model implements.
        load: "module:function". The function takes the weights directory and returns the model.
        kinds: The candidate labels that the model detects.
        gigabytes: The size of its weights.
        requirements: pip requirements, which are installed into an environment of its own.
        repositories: Weights to download from the Hugging Face Hub.
        download: "module:function". The function downloads other weights into the weights directory.
        cautions: Notices that the user must consent to before installation.
        python_version: The Python version of its environment.
        required_modules: Modules that the model imports only when it runs. Installation checks that they import.
    """

    name: str
    summary: str
    version: str
    licence: str
    roles: tuple[Role, ...]
    load: str
    kinds: tuple[str, ...] = CHEST_LABELS
    gigabytes: float = 0
    requirements: tuple[str, ...] = ()
    repositories: tuple[Repository, ...] = ()
    download: str | None = None
    cautions: tuple[str, ...] = ()
    python_version: str = "3.12"
    required_modules: tuple[str, ...] = ()

    @property
    def requires_installation(self) -> bool:
        return bool(self.requirements or self.repositories or self.download or self.cautions)

    @property
    def pinned_version(self) -> str:
        """The version that a study records: that of the package, and the revision of each repository."""
        revisions = [repository.revision[:_SHORT_REVISION_LENGTH] for repository in self.repositories]
        return "+".join(part for part in [self.version, *revisions] if part)

    @property
    def formatted_size(self) -> str:
        return f"{self.gigabytes:g} GB" if self.gigabytes >= 1 else f"{1000 * self.gigabytes:g} MB"

    @property
    def license_summary(self) -> list[str]:
        """The lines that a user reads before installing."""
        lines = [f"{self.name}: {self.summary}", f"Licence: {self.licence}", f"Weights: about {self.formatted_size}"]
        if self.requirements:
            packages = ", ".join([f"Python {self.python_version}", *self.requirements])
            lines.append(f"Packages: {packages}, and their dependencies, which can be several GB more")
        lines += [f"From: {repository.id} at revision {repository.revision}" for repository in self.repositories]
        return [*lines, *self.cautions]
