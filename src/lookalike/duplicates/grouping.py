"""From images to groups. Each member is verified against the one to keep, so no chain forms."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lookalike.core.exceptions import ImageError
from lookalike.core.parallel import ErrorHandler, map_images
from lookalike.core.progress import track_progress
from lookalike.duplicates.placement import Placement, place_image
from lookalike.duplicates.retrieval import propose_pairs
from lookalike.duplicates.signatures import compute_signature
from lookalike.duplicates.verification import (
    IDENTICAL,
    DuplicateKind,
    Picture,
    Relation,
    verify_pair,
)
from lookalike.images import ImageSource, compute_content_hash, get_source_name
from lookalike.scoring import Pairs, find_connected_components, group_indices

KINDS: tuple[DuplicateKind, ...] = ("identical", "copy", "edited")
UNEDITED_CORRELATION = 0.995
MIN_ORIGINAL_DETAIL = 0.8  # its pixels for each of the largest version's
RESOLUTION_STEP = 0.04  # in the logarithm of the area; closer sizes tie


@dataclass(frozen=True)
class IndexGroup:
    keep: int
    relations: dict[int, Relation]  # of each other member to `keep`

    @property
    def kind(self) -> DuplicateKind:
        return max((relation.kind for relation in self.relations.values()), key=KINDS.index)

    @property
    def indices(self) -> list[int]:
        return [self.keep, *self.relations]


def find_index_groups(
    sources: Sequence[ImageSource], on_error: ErrorHandler, own_count: int | None = None
) -> list[IndexGroup]:
    """With `own_count`, each group is one of the first images with its duplicates in the rest."""
    equals = defaultdict[tuple[bytes, bool], list[int]](list)
    for index, digest in map_images(compute_content_hash, sources, on_error):
        equals[digest, own_count is None or index < own_count].append(index)
    copies = [
        sorted(group, key=lambda i: len(get_source_name(sources[i]))) for group in equals.values()
    ]

    def skip_copies(number: int, error: ImageError) -> None:
        for index in copies[number]:
            on_error(index, error)

    results = map_images(compute_signature, [sources[group[0]] for group in copies], skip_copies)
    signatures = dict(track_progress(results, len(copies), "Reading"))
    keys, copies = (
        [key for n, key in enumerate(equals) if n in signatures],
        [copies[n] for n in signatures],
    )
    pictures = [Picture(sources[c[0]], s) for c, s in zip(copies, signatures.values(), strict=True)]
    grouper = _Grouper(pictures, [digest for digest, _ in keys])
    own_picture_count = None if own_count is None else sum(is_own for _, is_own in keys)
    groups = []
    for keep, relations in grouper.find_groups(own_picture_count):
        members = {index: relation for n, relation in relations.items() for index in copies[n]}
        if own_count is None:
            members = dict.fromkeys(copies[keep][1:], IDENTICAL) | members
        kept = copies[keep][: 1 if own_count is None else None]
        groups += [IndexGroup(index, members) for index in kept if members]
    return sorted(groups, key=lambda group: group.keep)


class _Grouper:
    def __init__(self, pictures: list[Picture], digests: list[bytes]) -> None:
        self._pictures, self._digests = pictures, digests
        self._links = [dict[int, Placement]() for _ in pictures]

    def find_groups(self, own_count: int | None) -> list[tuple[int, dict[int, Relation]]]:
        """Return each picture to keep, even if it has no duplicate, with those that it has."""
        if not (pictures := self._pictures):
            return []
        pairs = propose_pairs([picture.signature for picture in pictures], own_count).tolist()
        for (first, second), placement in zip(pairs, map(self._place, pairs), strict=True):
            if placement:
                self._links[first][second] = placement
                self._links[second][first] = replace(
                    placement, matrix=np.linalg.inv(placement.matrix)
                )
        if own_count is not None:
            results = map_images(self._verify_links, range(own_count))
            return list(track_progress(results, own_count, "Comparing"))
        linked = [(a, b) for a, links in enumerate(self._links) for b in links]
        first, second = np.array(linked, np.int64).reshape(-1, 2).T
        links = Pairs(first, second, np.ones(len(first), np.float32))
        components = group_indices(find_connected_components(len(pictures), links))
        split = track_progress(map_images(self._split, components), len(components), "Comparing")
        return [group for _, groups in split for group in groups]

    def _place(self, pair: Sequence[int]) -> Placement | None:
        return place_image(self._pictures[pair[0]].signature, self._pictures[pair[1]].signature)

    def _verify(self, index: int, keep: int) -> Relation | None:
        if self._digests[index] == self._digests[keep]:
            return IDENTICAL
        placement = self._links[index].get(keep) or self._place((index, keep))
        return (
            verify_pair(self._pictures[index], self._pictures[keep], placement.matrix)
            if placement
            else None
        )

    def _verify_links(self, keep: int) -> dict[int, Relation]:
        return {i: relation for i in self._links[keep] if (relation := self._verify(i, keep))}

    def _split(self, component: np.ndarray) -> list[tuple[int, dict[int, Relation]]]:
        groups, ungrouped = [], set(component.tolist())
        for keep in sorted(ungrouped, key=self._rank) if len(component) > 1 else list(ungrouped):
            if keep not in ungrouped:
                continue
            ungrouped.remove(keep)
            relations, tried, queue = {}, set[int](), deque(self._links[keep])
            while queue:  # A picture with many copies is not linked to each of them.
                if (index := queue.popleft()) in ungrouped and index not in tried:
                    tried.add(index)
                    if relation := self._verify(index, keep):
                        relations[index] = relation
                        ungrouped.remove(index)
                        queue += self._links[index]
            groups.append(self._prefer_original(keep, dict(sorted(relations.items()))))
        return groups

    def _rank(self, index: int) -> tuple[float, ...]:
        """The original comes first: the largest, and of equal ones the most like the others."""
        picture, links = self._pictures[index], self._links[index].values()
        signature, correlations = picture.signature, [link.correlation for link in links]
        return (
            -signature.frame_count,
            -round(np.log(signature.content_size.prod()) / RESOLUTION_STEP),
            -signature.has_transparency,
            -sum(correlation > UNEDITED_CORRELATION for correlation in correlations),
            len(get_source_name(picture.source)),
            index,
        )

    def _prefer_original(
        self, keep: int, relations: dict[int, Relation]
    ) -> tuple[int, dict[int, Relation]]:
        """A framed or marked version can be the largest. The original has the plainest name."""
        candidates = [keep] + [
            index
            for index, link in self._links[keep].items()
            if index in relations
            and relations[index].kind == "edited"
            and abs(np.linalg.det(link.matrix)) > MIN_ORIGINAL_DETAIL
        ]
        other = min(candidates, key=lambda i: len(get_source_name(self._pictures[i].source)))
        if other == keep:
            return keep, relations
        members = sorted({keep, *relations} - {other})
        verified = {
            index: relation for index in members if (relation := self._verify(index, other))
        }
        return (other, verified) if len(verified) == len(members) else (keep, relations)
