"""Ordering a shortlist by style, words and geometric verification."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lookalike.core.arrays import Floats, Pixels, Vectors
from lookalike.gallery.features import decode_for_matching, is_studio_picture
from lookalike.gallery.results import Hit
from lookalike.gallery.shortlist import index_labels
from lookalike.gallery.storage import Repository
from lookalike.images import Crop, ImageSource, decode_image
from lookalike.matching.homography import MIN_INLIER_COUNT, align_keypoints, find_correspondences
from lookalike.matching.keypoints import MAX_QUERY_COUNT, Keypoints, detect_keypoints
from lookalike.matching.verification import Verification, verify_alignment
from lookalike.models import Model
from lookalike.models.comparison import MAX_COPY_DISTANCE
from lookalike.scoring import compute_paired_distances, ranking
from lookalike.scoring.ranking import SearchEvidence

VERIFIED_BY_SCORE, VERIFIED_BY_VOTES = 6, 3  # how many candidates of each ordering are aligned
CONCLUSIVE_VERIFICATION = 0.7  # With this among the best scores, no votes are counted.
VOTING_QUERY_COUNT, VOTING_STORED_COUNT = 700, 200  # of the strongest keypoints
COPY_BONUS = 10
# A photo that is unlike every item, and aligns with none, may be sideways or far away.
MIN_USUAL_COSINE = 0.72
VIEW_PENALTY = 0.03  # The best of several views would otherwise win by chance.


@dataclass(frozen=True)
class Ranking:
    hits: list[Hit]  # best first
    score: float  # of the first
    inlier_count: int  # of the first
    evidence: SearchEvidence


class PhotoQuery:
    """One image. It remembers its comparisons, as it may be ranked several times."""

    def __init__(self, source: ImageSource, crop: Crop) -> None:
        self.pixels, self._input_pixels = decode_for_matching(source), crop.pixels
        self.keypoints = detect_keypoints(self.pixels, MAX_QUERY_COUNT)
        self.is_studio = is_studio_picture(crop.image)
        self.votes: dict[int, int] = {}
        self.verifications: dict[int, Verification | None] = {}
        self._other_views: Vectors | None = None

    def embed_other_views(self, model: Model) -> Vectors:
        """Return the vectors of the three other orientations, and of the middle of the image."""
        if self._other_views is None:
            top, left = (side // 4 for side in self.pixels.shape[:2])
            middle = model.preprocess(self.pixels[top : -top or None, left : -left or None])
            views = [*(np.rot90(self._input_pixels, turns) for turns in (1, 2, 3)), middle]
            self._other_views = model.get_runtime().run(np.stack(views))["vectors"]
        return self._other_views


class Reranker:
    """Use it inside one transaction."""

    def __init__(self, repository: Repository, model: Model, query: PhotoQuery) -> None:
        self._repository, self._model, self._query = repository, model, query

    def rank_views(
        self, vector: Vectors, find_shortlist: Callable[[Vectors], Sequence[Hit]]
    ) -> Ranking | None:
        """Rank the query as it is and, if that finds nothing like it, in its other views."""
        if not (items := find_shortlist(vector)):
            return None
        best = self._rank(vector, items)
        if best.evidence.is_verified or 1 - best.evidence.nearest_distance > MIN_USUAL_COSINE:
            return best
        views = self._query.embed_other_views(self._model)
        other = max((self._rank(view, find_shortlist(view)) for view in views), key=_get_score)
        return other if other.score > best.score + VIEW_PENALTY else best

    def _rank(self, vector: Vectors, items: Sequence[Hit]) -> Ranking:
        """`items` are in the order of their ids."""
        query, features = self._query, self._repository.features
        ids, vectors = self._repository.get_vectors(item.id for item in items)
        vector, vectors = map(self._model.convert_for_ranking, (vector, vectors))
        styles, texts = features.get_styles(ids), features.get_text_vectors(ids)
        labels, cosines = index_labels(items), (vectors @ vector).astype(np.float64)
        is_cross_style = np.array([styles.get(id) is (not query.is_studio) for id in ids.tolist()])
        scores: Floats = cosines + ranking.compute_style_corrections(
            vectors, labels, is_cross_style, query.is_studio
        )
        text_cosines = [texts[id] @ vector if id in texts else np.nan for id in ids.tolist()]
        scores = ranking.add_text_evidence(scores, np.array(text_cosines), is_cross_style)
        verifications = self._verify_best(
            [id for id in ids[np.argsort(-scores)].tolist() if id in styles]
        )
        verified: Floats = np.array(
            [verifications[id].score if id in verifications else 0.0 for id in ids.tolist()]
        )
        scores = ranking.add_verification(scores, verified) + COPY_BONUS * (
            cosines > 1 - MAX_COPY_DISTANCE
        )
        order = np.argsort(-scores, kind="stable")
        distances = compute_paired_distances(vectors, vector, "cosine").tolist()
        similarities = ranking.convert_to_similarities(scores).tolist()
        hits = [
            _add_outline(
                replace(items[i], distance=distances[i], similarity=similarities[i]),
                verifications.get(items[i].id),
            )
            for i in order
        ]
        return Ranking(
            hits,
            float(scores[order[0]]),
            first.inlier_count if (first := verifications.get(hits[0].id)) else 0,
            SearchEvidence.summarize(scores, labels, cosines, verified, is_cross_style),
        )

    def _verify_best(self, ids: list[int]) -> dict[int, Verification]:
        """`ids` are in the order of their scores."""
        verifications = {id: self._verify(id) for id in ids[:VERIFIED_BY_SCORE]}
        if not any(v and v.score > CONCLUSIVE_VERIFICATION for v in verifications.values()):
            others = sorted(ids[VERIFIED_BY_SCORE:], key=self._count_votes, reverse=True)
            for id in others[:VERIFIED_BY_VOTES]:
                if self._count_votes(id) >= MIN_INLIER_COUNT / 2:
                    verifications[id] = self._verify(id)
        return {id: verification for id, verification in verifications.items() if verification}

    @functools.cached_property
    def _voting_keypoints(self) -> Keypoints:
        return self._query.keypoints.take_strongest(VOTING_QUERY_COUNT)

    def _count_votes(self, id: int) -> int:
        if id not in (votes := self._query.votes):
            content = self._repository.features.get_keypoints(id)
            stored = Keypoints.decode(content, VOTING_STORED_COUNT)
            votes[id] = len(np.unique(find_correspondences(self._voting_keypoints, stored)[1]))
        return votes[id]

    def _verify(self, id: int) -> Verification | None:
        query = self._query
        if id not in query.verifications:
            query.verifications[id] = None
            stored = Keypoints.decode(self._repository.features.get_keypoints(id))
            if (alignment := align_keypoints(query.keypoints, stored)) and (
                thumbnail := self._repository.get_thumbnail(id)
            ):
                reference: Pixels = np.asarray(decode_image(thumbnail))
                query.verifications[id] = verify_alignment(query.pixels, reference, alignment)
        return query.verifications[id]


def _add_outline(hit: Hit, verification: Verification | None) -> Hit:
    if not verification or verification.score <= ranking.MIN_VERIFICATION:
        return hit
    outline = verification.outline.astype(float).round(4)
    box = np.concatenate([outline.min(axis=0), outline.max(axis=0)]).clip(0, 1)
    return replace(hit, box=tuple(box.tolist()), outline=tuple(map(tuple, outline.tolist())))


def _get_score(ranking: Ranking) -> float:
    return ranking.score
