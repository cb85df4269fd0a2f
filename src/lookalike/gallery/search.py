"""From a query to ranked hits and a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from lookalike.core.arrays import Indices, Pixels, Vectors, is_among
from lookalike.core.display import is_notebook
from lookalike.core.exceptions import DataError, SettingError
from lookalike.core.parallel import SkipLog
from lookalike.gallery import verdicts
from lookalike.gallery.binding import require_binding
from lookalike.gallery.features import is_studio_picture
from lookalike.gallery.results import Hit, Search
from lookalike.gallery.shortlist import ShortlistFinder, select_hits
from lookalike.gallery.similar import average_vectors
from lookalike.gallery.storage import Repository, Settings
from lookalike.gallery.thresholds import get_thresholds, widen_for_other_style
from lookalike.gallery.words import split_words
from lookalike.images import Crop, ImageSource, decode_image, encode_thumbnail, get_source_name
from lookalike.models import Model
from lookalike.models.views import stack_views, warn_about_multiple_faces
from lookalike.scoring import compute_paired_distances, compute_similarity
from lookalike.scoring.open_set import SearchThresholds
from lookalike.scoring.ranking import SearchEvidence

if TYPE_CHECKING:  # It imports OpenCV, which other searches do not need.
    from lookalike.gallery.reranking import PhotoQuery, Ranking
    from lookalike.models.face_quality import FaceQuality

TEXT_PROMPT = "a photo of {}"  # The text tower was trained on captions.
TEXT_SHORTLIST_SIZE = 100  # A projection keeps the order of a text's hits only roughly.
FULL_TEXT_COSINE = 0.2  # about the highest between a text and an image: a similarity of 100


@dataclass(frozen=True)
class Query:
    vector: Vectors
    name: str = "<vector>"
    crop: Crop | None = None
    photo: PhotoQuery | None = None  # for a model whose hits are verified
    face: FaceQuality | None = None


class Searcher:
    def __init__(self, repository: Repository) -> None:
        self._repository, self._shortlists = repository, ShortlistFinder(repository)

    def search_images(
        self,
        model: Model,
        sources: list[ImageSource],
        k: int,
        allowed_ids: Indices | None,
        by_item: bool,
        all_faces: bool,
    ) -> list[Search]:
        if all_faces and model.preprocess.subject != "face":
            raise SettingError("`all_faces` needs a gallery with a face model, such as 'faces'.")
        searches = [
            self.search(model, query, k, allowed_ids, by_item)[0]
            for _, query in stream_queries(model, sources, all_faces)
        ]
        if sources and not searches:
            raise DataError(f"None of the {len(sources)} images can be searched.")
        if not all_faces:
            warn_about_multiple_faces([search.query for search in searches if search.faces > 1])
        return searches

    def search(
        self, model: Model, query: Query, k: int, allowed_ids: Indices | None, by_item: bool = False
    ) -> tuple[Search, SearchEvidence | None]:
        """Also return the evidence for the verdict, if the hits were re-ranked."""
        repository, evidence = self._repository, None
        with repository.transaction():
            settings = self._read_settings(model, k)
            thresholds = get_thresholds(repository, settings, model)
            if query.photo and (
                ranking := self._rerank(model, query, k, settings, allowed_ids, by_item)
            ):
                hits, evidence = select_hits(ranking.hits, k, by_item), ranking.evidence
                assert model.search_bounds
                verdict, reason = verdicts.decide_from_evidence(
                    evidence,
                    ranking.inlier_count,
                    model.search_bounds,
                    thresholds,
                    settings.false_match,
                )
            else:
                find_nearest = self._shortlists.find_nearest
                nearest = find_nearest(query.vector, k, settings, allowed_ids, by_item)
                hits = self._add_similarities(nearest, model, settings)
                verdict, reason = self._decide_from_distance(model, query, hits, thresholds)
        search = Search(query.name, verdict, hits, reason=reason)
        if query.crop:
            search = replace(search, box=query.crop.box, faces=query.crop.face_count)
        return self._attach_images(search, query.crop), evidence

    def search_text(
        self, model: Model, text: str, k: int, allowed_ids: Indices | None, by_item: bool
    ) -> Search:
        """Items whose title has all the words come first, and then those that look like them."""
        if not (words := split_words(text)):
            raise SettingError("`text` has no words to search for.")
        (vector,) = model.text_encoder.encode([TEXT_PROMPT.format(" ".join(words))])

        def find_nearest(ids: Indices | None) -> list[Hit]:
            if not (inverse := model.inverse_projection):
                return self._shortlists.find_nearest(vector, k, settings, ids, by_item)
            direction, depth = inverse.project_direction(vector), k + TEXT_SHORTLIST_SIZE
            hits = self._shortlists.find_nearest(direction, depth, settings, ids, by_item)
            return sorted(self._measure_for_ranking(model, hits, vector), key=lambda h: h.distance)

        with self._repository.transaction():
            settings = self._read_settings(model, k)
            titled_ids = self._repository.features.find_ids_with_words(words)
            if allowed_ids is not None:
                titled_ids = titled_ids[is_among(titled_ids, allowed_ids)]
            nearest = find_nearest(titled_ids) + find_nearest(allowed_ids)
        hits = [
            replace(hit, similarity=100 * min(max(1 - hit.distance, 0) / FULL_TEXT_COSINE, 1))
            for hit in select_hits(nearest, k, by_item)
        ]
        verdict, reason = verdicts.TEXT_QUERY if hits else verdicts.NO_HITS
        return self._attach_images(Search(text, verdict, hits, reason=reason, is_text=True))

    def search_like(
        self, model: Model, label: str, k: int, allowed_ids: Indices | None, by_item: bool
    ) -> Search:
        repository = self._repository
        with repository.transaction():
            settings = self._read_settings(model, k)
            own_ids, vectors = repository.get_vectors(repository.find_ids_by_label(label))
            if not len(own_ids):
                raise SettingError(
                    f"No item has the label '{label}'. See 'lookalike gallery list'."
                )
            (vector,) = average_vectors(vectors, np.zeros(1, np.int64), settings.distance)
            depth = k + (len(own_ids) if by_item else 1)
            nearest = self._shortlists.find_nearest(vector, depth, settings, allowed_ids, by_item)
            others = [hit for hit in nearest if hit.label != label][:k]
            hits = self._add_similarities(others, model, settings)
        verdict, reason = verdicts.SIMILAR_PRODUCTS if hits else verdicts.NO_HITS
        return self._attach_images(Search(label, verdict, hits, reason=reason, is_text=True))

    def get_unrelated_distance(self, model: Model, settings: Settings) -> float:
        thresholds = get_thresholds(self._repository, settings, model)
        is_comparable = not model.inverse_projection
        return thresholds.unrelated if thresholds and is_comparable else model.unrelated_distance

    def _measure_for_ranking(self, model: Model, hits: list[Hit], vector: Vectors) -> list[Hit]:
        """Return the hits with their distances to `vector`, which is converted for ranking."""
        if not hits:
            return []
        ids, vectors = self._repository.get_vectors(hit.id for hit in hits)
        distances = compute_paired_distances(model.convert_for_ranking(vectors), vector, "cosine")
        distances_by_id = dict(zip(ids.tolist(), distances.tolist(), strict=True))
        return [replace(hit, distance=distances_by_id[hit.id]) for hit in hits]

    def _attach_images(self, search: Search, crop: Crop | None = None) -> Search:
        if not is_notebook():
            return search
        thumbnails = [self._repository.get_thumbnail(hit.id) for hit in search.hits]
        return search.attach_images([crop and encode_thumbnail(crop.image), *thumbnails])

    def _add_similarities(self, hits: list[Hit], model: Model, settings: Settings) -> list[Hit]:
        unrelated, metric = self.get_unrelated_distance(model, settings), settings.distance
        return [
            replace(h, similarity=compute_similarity(h.distance, unrelated, metric)) for h in hits
        ]

    def _read_settings(self, model: Model, k: int) -> Settings:
        if k < 1:
            raise SettingError(f"`k` is {k}. Ask for at least 1 hit.")
        require_binding(settings := self._repository.read_settings(), model, self._repository.path)
        return settings

    def _rerank(
        self,
        model: Model,
        query: Query,
        k: int,
        settings: Settings,
        allowed_ids: Indices | None,
        by_item: bool,
    ) -> Ranking | None:
        from lookalike.gallery.reranking import Reranker

        photo = query.photo
        assert photo

        def find_shortlist(vector: Vectors) -> list[Hit]:
            return self._shortlists.find_candidates(
                vector, photo.is_studio, k, settings, allowed_ids, by_item
            )

        return Reranker(self._repository, model, photo).rank_views(query.vector, find_shortlist)

    def _decide_from_distance(
        self, model: Model, query: Query, hits: list[Hit], thresholds: SearchThresholds | None
    ) -> verdicts.Decision:
        if not hits:
            return verdicts.NO_HITS
        if model.inverse_projection:
            hits = self._measure_for_ranking(
                model, hits[:1], model.convert_for_ranking(query.vector)
            )
        decision = verdicts.decide_from_distance(hits[0].distance, thresholds)
        if query.face and hits[0].distance > 0:
            from lookalike.models.face_quality import SHARED_DAMAGE, describe_poor_face

            if query.face.problem:
                return "unsure", describe_poor_face(query.face)
            (vector,), distance = self._repository.get_vectors([hits[0].id])[1], hits[0].distance
            penalty = model.face_assessor.compute_penalty(query.face, vector, distance)
            if thresholds and distance < thresholds.match_below <= distance + penalty:
                return "unsure", SHARED_DAMAGE
        if (
            decision[0] == "unknown"
            and thresholds
            and query.crop
            and model.preprocess.subject == "photo"
            and (thumbnail := self._repository.get_thumbnail(hits[0].id))
            and is_studio_picture(decode_image(thumbnail)) != is_studio_picture(query.crop.image)
        ):
            widened = widen_for_other_style(thresholds, model)
            return verdicts.decide_from_distance(hits[0].distance, widened)
        return decision


def stream_queries(
    model: Model, sources: Sequence[ImageSource], all_faces: bool = False
) -> Iterator[tuple[int, Query]]:
    """Yield the queries of each readable image, with its index."""

    def prepare(source: ImageSource) -> tuple[Pixels, tuple[list[Crop], PhotoQuery | None]]:
        crops, photo = model.preprocess.extract_crops(source, all_faces), None
        if model.verifies_hits:
            from lookalike.gallery import reranking

            photo = reranking.PhotoQuery(source, crops[0])
        return stack_views(crops), (crops, photo)

    for index, outputs, (crops, photo) in model.stream(prepare, sources, SkipLog(len(sources))):
        for views, crop in zip(np.split(outputs["vectors"], len(crops)), crops, strict=True):
            face = model.face_assessor.assess(views, crop.problem) if crop.face_count else None
            yield index, Query(views[0], get_source_name(sources[index]), crop, photo, face)
