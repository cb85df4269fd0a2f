"""Finding faces at any turn and size.

YuNet finds a tilted face, but places its landmarks as if it were nearly upright. So a doubtful
face is cut out and turned until YuNet is most confident, and its landmarks are upright.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from lookalike.images.faces import Face, measure_roll, reduce_image, warp_image
from lookalike.images.yunet import YuNet

# YuNet sees faces of about 10 to 300 px: the first side finds close-ups, the second crowds.
CLOSE_UP_SIDE, CROWD_SIDE = 160, 640
TILE_OVERLAP, SCALE_STEP, MAX_TILED_SIDE = 96, 3, 4096
VIEW_SIDE, VIEW_FACE_SIDE = 128, 66  # a face that is cut out, and the face within it
COUNTED_CONFIDENCE, FACE_CONFIDENCE, UPRIGHT_CONFIDENCE = 0.78, 0.873, 0.905
CLOSER_ZOOM = 1.4
SMALL_FACE_FRACTION = 0.05  # of the image; a view of the whole gives such a face coarse landmarks
DOUBTFUL_CONFIDENCE = 0.862
MAX_ROLL = np.radians(8)
ROLL_GAIN = 2  # The landmarks show less than half of the true tilt.
SEARCH_TURNS = np.exp(1j * np.radians(np.arange(0, 360, 30)))
MAX_PROPOSAL_COUNT, MAX_CROWD_COUNT = 4, 500


class FaceFinder:
    def __init__(self, image: Image.Image, weights_path: Path) -> None:
        self._image, self._weights_path = image, weights_path
        self._get_reduced = functools.cache(functools.partial(reduce_image, image))

    def find_faces(self, all_faces: bool) -> tuple[list[Face], int]:
        """Return the most prominent face, or all in that order, and how many there are."""
        proposals = np.zeros((0, 15), np.float32)
        faces: list[Face] = []
        for detections in self._propose(all_faces):
            proposals = self._sort_distinct(detections)
            for proposal in proposals[: MAX_CROWD_COUNT if all_faces else MAX_PROPOSAL_COUNT]:
                if (face := self._confirm(proposal)) is not None:
                    faces.append(face)
                    if not all_faces:
                        break
            if faces:
                break
        if all_faces and faces:
            faces = list(self._sort_distinct(np.array(faces)))
            return faces, len(faces)
        return faces, max(int((proposals[:, 14] >= COUNTED_CONFIDENCE).sum()), len(faces))

    def _propose(self, all_faces: bool) -> Iterator[Face]:
        """Yield (count, 15) detections, from ever more costly searches."""
        longest_side = max(self._image.size)
        sides = [min(CLOSE_UP_SIDE, longest_side)]
        sides += [min(CROWD_SIDE, longest_side)] * (longest_side > 384 or all_faces)
        upright = [self._detect_whole(side) for side in sides]
        if not all_faces:
            yield np.vstack(upright)
        turned = (self._detect_whole(side, 1j**turn) for side in sides for turn in (1, 2, 3))
        yield np.vstack([*upright * all_faces, *turned, *self._detect_in_tiles()])
        # A tight crop needs a margin before it looks like a head.
        yield np.vstack([self._detect_whole(CLOSE_UP_SIDE, 1j**turn, 0.55) for turn in range(4)])

    def _detect_whole(self, side: int, turn: complex = 1, coverage: float = 1) -> Face:
        scale, canvas_side = coverage * side / max(self._image.size), -(-side // 160) * 160
        return self._detect(complex(*self._image.size) / 2, scale * turn, canvas_side)

    def _detect_in_tiles(self) -> Iterator[Face]:
        size, side = np.array(self._image.size), CROWD_SIDE
        while 1.4 * side < (limit := min(size.max(), MAX_TILED_SIDE)):
            scale = (side := min(SCALE_STEP * side, limit)) / size.max()
            counts = np.ceil((size * scale - TILE_OVERLAP) / (CROWD_SIDE - TILE_OVERLAP)).clip(1)
            for position in np.ndindex(*counts.astype(int)):
                centre = (np.array(position) * (CROWD_SIDE - TILE_OVERLAP) + CROWD_SIDE / 2) / scale
                yield self._detect(complex(*centre), scale, CROWD_SIDE)

    def _detect(self, centre: complex, similarity: complex, side: int) -> Face:
        """Look at a square view, scaled and turned by `similarity`; return image coordinates."""
        offset = side / 2 * (1 + 1j) - similarity * centre
        canvas = warp_image(self._get_reduced, similarity, offset, (side, side))
        faces = _load_detector(self._weights_path, side).detect(canvas)
        faces[:, :2] += faces[:, 2:4] / 2
        for column in (0, *range(4, 14, 2)):
            points = (faces[:, column] + 1j * faces[:, column + 1] - offset) / similarity
            faces[:, column], faces[:, column + 1] = points.real, points.imag
        faces[:, 2:4] /= abs(similarity)
        if abs(similarity.imag) > abs(similarity.real):
            faces[:, 2:4] = faces[:, [3, 2]]
        faces[:, :2] -= faces[:, 2:4] / 2
        return faces

    def _confirm(self, face: Face) -> Face | None:
        """Return the face with true landmarks, or None if it is no human face at any turn."""
        turn = 1j ** round(-measure_roll(face) / (np.pi / 2))
        if face[14] < UPRIGHT_CONFIDENCE:
            views = [(self._look_again(face, t), t) for t in SEARCH_TURNS]
            face, turn = max(views, key=lambda view: view[0][14])
        elif face[2:4].max() < SMALL_FACE_FRACTION * max(self._image.size):
            closer = self._look_again(face, turn)
            face = closer if closer[14] >= UPRIGHT_CONFIDENCE else face
        for _ in range(3):
            roll = np.angle(np.exp(1j * measure_roll(face)) * turn)
            if abs(roll) <= MAX_ROLL or not face[14]:
                break
            turn *= np.exp(-1j * ROLL_GAIN * roll)
            if (upright := self._look_again(face, turn))[14] < face[14] - 0.02:
                break
            face = upright
        if face[14] < UPRIGHT_CONFIDENCE:
            # The best of many turns flatters an animal, so an independent, closer look decides.
            is_face = face[14] >= DOUBTFUL_CONFIDENCE
            is_face = is_face and self._look_again(face, CLOSER_ZOOM * turn)[14] >= FACE_CONFIDENCE
            return face if is_face else None
        return face

    def _look_again(self, face: Face, turn: complex) -> Face:
        """Its confidence is 0 if the face is not seen at this turn."""
        centre, size = face[:2] + face[2:4] / 2, float(face[2:4].max())
        views = self._detect(complex(*centre), turn * VIEW_FACE_SIDE / size, VIEW_SIDE)
        offsets = np.linalg.norm(views[:, :2] + views[:, 2:4] / 2 - centre, axis=1)
        views = views[(offsets < size / 2) & (views[:, 2:4].max(axis=1) > size / 2)]
        if not len(views):
            return np.append(face[:14], np.float32(0))
        return _average_landmarks(views[views[:, 14].argmax()], views)

    def _sort_distinct(self, faces: Face) -> Face:
        """The most prominent come first: large, and near the centre."""
        indices = list(cv2.dnn.NMSBoxes(faces[:, :4].tolist(), faces[:, 14].tolist(), 0, 0.3))
        faces = np.array([_average_landmarks(faces[i], faces) for i in indices]).reshape(-1, 15)
        off_centre = np.linalg.norm(
            (faces[:, :2] + faces[:, 2:4] / 2) / self._image.size - 0.5, axis=1
        )
        prominence = np.sqrt(faces[:, 2] * faces[:, 3]) * (1 - off_centre).clip(0) ** 2
        return faces[np.argsort(-prominence)]


def _average_landmarks(face: Face, detections: Face) -> Face:
    """Neighbouring cells detect the same face, each with noise of its own."""
    offsets = np.abs(detections[:, 4:14] - face[4:14]).max(axis=1)
    is_same = (offsets < 0.15 * face[2:4].max()) & (detections[:, 14] > face[14] - 0.1)
    return np.concatenate([face[:4], detections[is_same, 4:14].mean(axis=0), face[14:]])


@functools.cache
def _load_detector(weights_path: Path, side: int) -> YuNet:
    return YuNet(weights_path, side)
