"""The commands on one scan or report. Each imports its own libraries, so that no command waits for another's."""

import itertools
import json
import os
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from EviGroundLib.cli.streams import suppress_native_stderr
from EviGroundLib.cli.tables import print_claims, print_study, print_table, show_progress
from EviGroundLib.cli.window import open_window, prepare_window
from EviGroundLib.core.claims import Sentence
from EviGroundLib.core.codec import encode
from EviGroundLib.errors import InputError
from EviGroundLib.resources import SAMPLE_CT, SAMPLE_REFERENCE, SAMPLE_REPORT


def run_demo(arguments: Namespace) -> None:
    if arguments.output is None and prepare_window(arguments.install):
        open_window(sample=True)
        return
    from EviGroundLib.pipeline.run import inspect

    print_study(inspect(SAMPLE_CT, SAMPLE_REPORT, [SAMPLE_REFERENCE], arguments.output, progress=show_progress))


@suppress_native_stderr()
def run_inspect(arguments: Namespace) -> None:
    from EviGroundLib.pipeline.run import inspect
    from EviGroundLib.worker.client import CPU_ONLY_VARIABLES

    if arguments.cpu:
        os.environ.update(CPU_ONLY_VARIABLES)
    study = inspect(
        arguments.ct,
        arguments.report,
        arguments.reference,
        arguments.output,
        pet=arguments.pet,
        lesions=arguments.lesions,
        prior=arguments.prior,
        aortic_root=arguments.aortic_root,
        echo=arguments.echo,
        table=arguments.table,
        models=arguments.models,
        embed_scan=arguments.embed_scan,
        progress=show_progress,
    )
    print_study(study)


def run_view(arguments: Namespace) -> None:
    if arguments.path and not arguments.path.exists():
        raise InputError(f"{arguments.path} does not exist.")
    open_window(path=arguments.path, install=arguments.install)


def run_extract(arguments: Namespace) -> None:
    from EviGroundLib.language import load_report, read_report
    from EviGroundLib.pipeline.verification.consistency import find_contradictions

    for path in arguments.reports:
        text = load_report(path)
        try:
            sentences = read_report(text)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        contradictions = find_contradictions(sentences)
        if arguments.json:
            print(json.dumps({"sentences": _encode_sentences(sentences), "contradictions": encode(contradictions)}))
        else:
            print_claims(path, sentences, contradictions)


@suppress_native_stderr()
def run_measure(arguments: Namespace) -> None:
    from EviGroundLib.imaging.io.scans import read_image_with_unit
    from EviGroundLib.imaging.io.segments import read_segments
    from EviGroundLib.imaging.measure import measure_mask

    image, unit = read_image_with_unit(arguments.image)
    segments = read_segments(arguments.mask, image)
    rows = [{"name": segment.name, **asdict(measure_mask(image, segment.mask, unit))} for segment in segments]
    if arguments.json:
        print(json.dumps(rows))
    else:
        print_table(rows)


@suppress_native_stderr()
def run_segment(arguments: Namespace) -> None:
    from EviGroundLib.imaging import Volume
    from EviGroundLib.imaging.io.volume_files import VOLUME_FILE_SUFFIXES, write_volume_file
    from EviGroundLib.imaging.measure import measure_long_axis_mm
    from EviGroundLib.pipeline.click_segmentation import segment
    from EviGroundLib.study.files import is_study_file

    output_path = arguments.output
    if not output_path.name.lower().endswith(VOLUME_FILE_SUFFIXES):
        raise InputError(f"--output must end in one of {', '.join(VOLUME_FILE_SUFFIXES)}, not {output_path.name}.")
    if output_path.resolve() == arguments.ct.resolve() or is_study_file(output_path):
        raise InputError(f"{output_path} is the scan or part of a study; choose another --output.")
    if not output_path.parent.is_dir():
        raise InputError(f"The directory {output_path.parent} does not exist.")
    mask = segment(arguments.ct, *arguments.point, exclude=arguments.exclude)
    write_volume_file(Volume(mask.within(), mask.grid), output_path)
    print(f"{output_path}: long axis {measure_long_axis_mm(mask):.1f} mm, {mask.volume_ml:.2f} ml")


def _encode_sentences(sentences: Sequence[Sentence]) -> list[dict[str, Any]]:
    finding_ids = (f"F{number}" for number in itertools.count(1))
    return [
        {
            "text": sentence.text,
            "section": sentence.section,
            "location": {"name": sentence.location} if sentence.location else None,
            "findings": [{"id": next(finding_ids), **encode(claim)} for claim in sentence.claims],
        }
        for sentence in sentences
    ]
