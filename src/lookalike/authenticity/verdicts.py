"""From suspects and references to verdicts."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lookalike.authenticity.checkers import MIN_REFERENCE_COUNT, PatchChecker
from lookalike.authenticity.grouping import ReferenceGroups
from lookalike.authenticity.inputs import References, expand_suspects, read_products
from lookalike.authenticity.print_checker import (
    NOT_FOUND_DEVIATION,
    PrintChecker,
    describe_print_test,
)
from lookalike.authenticity.print_references import PrintReference
from lookalike.authenticity.results import Case, Check, Finding, Judgement, ReferenceTest
from lookalike.core.exceptions import DataError, SettingError
from lookalike.core.files import StrPath
from lookalike.core.parallel import SkipLog, map_images
from lookalike.core.progress import track_progress
from lookalike.images import Images, ImageSource, compute_content_hash, get_source_name
from lookalike.matching.changes import compute_detector_fingerprint
from lookalike.models import Model, load
from lookalike.models.comparison import decode_print

log = logging.getLogger(__name__)

NOT_FOUND = (
    "No reference's print was found in it. It may show another product or another side, or be too "
    "blurred or far away."
)
NONE_OF_THE_PRODUCTS = "It shows none of the references' products."


def check(
    images: Images,
    references: References,
    model: StrPath | Model = "general",
    *,
    subject: str | None = None,
) -> Case:
    """Check suspects against genuine references.

    Args:
        images: The suspects: an image, a directory or a table, or an iterable of these.
        references: An image, a directory or an iterable of these. Subdirectories are separate
            products, and so are the values of a dictionary whose keys are their labels.
        model: A model, or what `load` takes.
        subject: Crop to "ink" or "face", with a model that was not trained on one.
    """
    model = _apply_subject(load(model), subject)
    suspects = expand_suspects(images, model.preprocess.grey)
    groups, skipped = ReferenceGroups(model, SkipLog()), SkipLog(len(suspects))
    products = read_products(references, model.preprocess.grey, groups.skipped)
    for product in track_progress(products, len(products), "Reading references"):
        groups.add_product(product)
    for message in groups.odd_messages:
        log.warning("%s", message)
    if not (genuine := {reference.sha256: reference.name for reference in groups.references}):
        raise DataError(f"No reference can be read. {''.join(groups.skipped.messages[:1])}")
    examination = _Examination([source for source, _ in suspects], groups, skipped)
    judgements = examination.judge_all(has_one_product=len(products) == 1)
    if not judgements:
        raise DataError("None of the suspects can be read. Give at least one image.")
    findings = [_build_finding(*suspects[i], judgements[i], genuine) for i in sorted(judgements)]
    messages = groups.skipped.messages + groups.odd_messages + skipped.messages
    return Case(findings, genuine, model, examination.fingerprints, examination.tests, messages)


class _Examination:
    """Suspects are first sought among the prints, and the rest go to their nearest group."""

    def __init__(
        self, sources: Sequence[ImageSource], groups: ReferenceGroups, skipped: SkipLog
    ) -> None:
        self._sources, self._groups, self._skipped = sources, groups, skipped
        self.fingerprints = {"Model": groups.model.fingerprint}
        self.tests: list[ReferenceTest] = []

    def judge_all(self, has_one_product: bool) -> dict[int, Judgement]:
        judgements, remaining = dict[int, Judgement](), list(range(len(self._sources)))
        if self._groups.prints:
            judgements = self._judge_prints()
            remaining = [index for index, found in judgements.items() if not found.is_identified]
        if self._groups.checkers and remaining:
            judgements |= self._judge_by_nearest_group(remaining, has_one_product)
        return judgements

    def _judge_prints(self) -> dict[int, Judgement]:
        prints, judgements, used = self._groups.prints, {}, dict[int, PrintReference]()
        list(map_images(lambda member: member.image, prints))
        checker, reason = PrintChecker(prints), NOT_FOUND
        if len(prints) < MIN_REFERENCE_COUNT:
            reason += f" A thing without print needs {MIN_REFERENCE_COUNT} references."
        not_found = Judgement("unsure", reason, NOT_FOUND_DEVIATION, prints[0].reference, False)
        results = map_images(lambda s: checker.judge(decode_print(s)), self._sources, self._skipped)
        for index, result in track_progress(results, len(self._sources), "Comparing"):
            judgements[index] = result[0] if result else not_found
            if result:
                used.setdefault(id(result[1].variant), result[1])
        self.fingerprints["Change detector"] = compute_detector_fingerprint()
        self.tests += (test for _, test in map_images(describe_print_test, list(used.values())))
        return judgements

    def _judge_by_nearest_group(
        self, indices: list[int], has_one_product: bool
    ) -> dict[int, Judgement]:
        checkers, judgements = self._groups.checkers, {}
        embedded, vectors = self._groups.model.embed_indexed(
            [self._sources[index] for index in indices], self._skipped
        )
        readable = np.array(indices)[embedded]
        distances = [checker.measure_distances(vectors).min(axis=1) for checker in checkers]
        for number, checker in enumerate(checkers):
            if not len(rows := np.flatnonzero(np.argmin(distances, axis=0) == number)):
                continue
            results = checker.judge([self._sources[i] for i in readable[rows]], vectors[rows])
            for row, judgement in zip(rows, results, strict=True):
                is_far = distances[number][row] > checker.other_object_distance
                if is_far and judgement.verdict != "consistent" and not has_one_product:
                    judgement = replace(
                        judgement,
                        verdict="unsure",
                        reason=NONE_OF_THE_PRODUCTS,
                        is_identified=False,
                    )
                judgements[int(readable[row])] = judgement
            self.tests.append(checker.describe())
            if isinstance(checker, PatchChecker):
                self.fingerprints["Regions"] = checker.encoder.fingerprint
        return judgements


def _build_finding(
    source: ImageSource, metadata: dict[str, str], judgement: Judgement, genuine: dict[str, str]
) -> Finding:
    reason, nearest = judgement.reason, judgement.nearest
    if (digest := compute_content_hash(source).hex()) in genuine:
        reason += " The file is a copy of a reference, so it may not show the article at all."
    result = Check(
        get_source_name(source),
        judgement.deviation,
        nearest.name,
        judgement.verdict,
        reason,
        digest,
        nearest.sha256,
        nearest.label if judgement.is_identified else None,
        judgement.regions,
        metadata,
    )
    return Finding(result, source, judgement)


def _apply_subject(model: Model, subject: str | None) -> Model:
    if subject is None or subject == model.preprocess.subject:
        return model
    if model.manifest.calibration or model.preprocess.subject != "photo":
        raise SettingError(
            f"The model is for the subject {model.preprocess.subject}. Leave out `subject`."
        )
    cropping_model = copy.copy(model)
    cropping_model.preprocess = model.preprocess.with_subject(subject)
    return cropping_model
